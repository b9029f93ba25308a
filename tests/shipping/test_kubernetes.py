"""The manifests, in a real API server and against the real service."""

import copy
import json
import re
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
import yaml

from harness.applicants import FEATURES, applicants, people
from harness.machine import IFAC, ROOT, program
from harness.prometheus import MONITORING
from harness.servers import free_port, make_keys, running, wait_for

#: These need the Prometheus Operator's definitions.
CUSTOM = {"ServiceMonitor", "PrometheusRule"}


@pytest.fixture(scope="module")
def rendered():
    """The production overlay's resources, by kind."""
    text = subprocess.check_output(
        [program("kubectl"), "kustomize", ROOT / "k8s/overlays/production"]
    )
    return {resource["kind"]: resource for resource in yaml.safe_load_all(text)}


@pytest.fixture(scope="module")
def templates(rendered):
    job = rendered["CronJob"]["spec"]["jobTemplate"]
    return {
        "server": rendered["Deployment"]["spec"]["template"],
        "nightly": job["spec"]["template"],
    }


@pytest.fixture(scope="module")
def apply(rendered, tmp_path_factory):
    """Sends resources to an API server in a dry run, and returns how kubectl ended."""
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    store, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "key", "2048"], check=True)
    etcd = f"""--listen-client-urls={store} --advertise-client-urls={store} --unsafe-no-fsync
        --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}
        --initial-cluster=default={peer}"""
    api = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --secure-port={port} --cert-dir=. --token-auth-file=tokens --endpoint-reconciler-type=none
        --service-account-key-file=key --service-account-signing-key-file=key
        --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24
        --disable-admission-plugins=ServiceAccount"""
    client = f"""--server=https://127.0.0.1:{port} --token={token} --kubeconfig=/dev/null
        --certificate-authority=apiserver.crt --cache-dir=cache --warnings-as-errors"""

    def kubectl(arguments, *resources):
        command = [program("kubectl"), *client.split(), *arguments.split()]
        text = yaml.safe_dump_all(resources)
        return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True)

    with ExitStack() as stack, (folder / "log").open("w") as log:
        for name, flags in (("etcd", etcd), ("kube-apiserver", api)):
            process = subprocess.Popen([program(name), *flags.split()], cwd=folder, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
        wait_for(lambda: kubectl("get --raw /readyz").returncode == 0)
        kubectl("apply -f -", rendered["Namespace"]).check_returncode()
        yield lambda *resources: kubectl("apply --dry-run=server -f -", *resources)


def pod(name, template):
    metadata = {"name": name, "namespace": "ifac"}
    return {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(template), "metadata": metadata}


def test_the_api_server_accepts_them_under_the_restricted_profile(apply, rendered, templates):
    core = [resource for kind, resource in rendered.items() if kind not in CUSTOM]
    # The profile is enforced on pods, and only warned about on what makes them.
    done = apply(*core, *(pod(*each) for each in templates.items()))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("(server dry run)") == len(core) + 2 == 10


def test_the_api_server_refuses_a_pod_outside_the_profile(apply, templates):
    unsafe = pod("unsafe", templates["server"])
    del unsafe["spec"]["containers"][0]["securityContext"]
    assert 'violates PodSecurity "restricted' in apply(unsafe).stderr


def test_the_resources_refer_to_each_other_and_hold_no_secret(rendered, templates):
    labels = templates["server"]["metadata"]["labels"]
    service, monitor = rendered["Service"], rendered["ServiceMonitor"]["spec"]
    assert service["spec"]["selector"] == labels != templates["nightly"]["metadata"]["labels"]
    assert rendered["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    assert rendered["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"] == labels
    target = rendered["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == rendered[target["kind"]]["metadata"]["name"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "ifac"
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert "Secret" not in rendered


def test_the_rules_and_dashboards_are_those_of_monitoring(rendered):
    rules = yaml.safe_load((MONITORING / "alerts.yml").read_text())
    assert rendered["PrometheusRule"]["spec"] == rules
    boards = {path.name: json.loads(path.read_text()) for path in MONITORING.rglob("*.json")}
    assert {
        name: json.loads(text) for name, text in rendered["ConfigMap"]["data"].items()
    } == boards


def command_of(template, given, places):
    """The container's command, with its environment and no other.

    `given` stands in for what the cluster fills in, and `places` for mounts and addresses.
    """
    (container,) = template["spec"]["containers"]
    env = {each["name"]: each.get("value") or given[each["name"]] for each in container["env"]}
    places = places | {f"$({name})": value for name, value in env.items()}
    pattern = re.compile("|".join(map(re.escape, places)))
    parts = [f"{name}={value}" for name, value in env.items()] + container["command"]
    moved = (pattern.sub(lambda found: str(places[found[0]]), part) for part in parts)
    return ["env", "-i", f"PATH={Path(IFAC).parent}", *moved]


def test_the_manifests_commands_serve_and_score(templates, model, model_folder, postgres, tmp_path):
    port, keys = free_port(), make_keys(tmp_path / "secret/ifac-keys.toml")
    places = {"/model": model_folder, "/etc/ifac": tmp_path / "secret", "0.0.0.0": "127.0.0.1"}
    given = {"IFAC_DATABASE_URL": postgres.database()}
    serve = command_of(templates["server"], given, places | {"3000": port})
    with running(serve, tmp_path, port, keys=keys) as server:
        (container,) = templates["server"]["spec"]["containers"]
        ports = {each["name"]: str(each["containerPort"]) for each in container["ports"]}
        for kind in ("startup", "readiness", "liveness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            assert ports[probe["port"]] == container["command"][-1]
            headers = {"Authorization": "", "Host": "10.1.2.3:3000"}
            assert server.get(probe["path"], headers=headers).status_code == 200
        assert server.predict(people(1)[0])["model"] == model.version

        (rows := applicants(500)[FEATURES]).to_parquet(tmp_path / "input.parquet")
        given = {"RUN": "ifac-nightly-1", "IFAC_KEY": keys["score"]}
        places = {"/batch": tmp_path, "http://ifac:3000": server.url}
        for _ in ("run", "retry"):
            subprocess.run(command_of(templates["nightly"], given, places), check=True)
        result = pd.read_parquet(tmp_path / "decisions/ifac-nightly-1.parquet")
        assert result.reason.tolist() == model.decide(rows).reason.tolist()
        assert sum(s.value for s in server.metric("ifac_decisions_total", source="job")) == 500
        assert server.stop() == 0


def test_the_manifests_refuse_sqlite(templates, model_folder, tmp_path):
    make_keys(tmp_path / "ifac-keys.toml")
    places = {"/model": model_folder, "/etc/ifac": tmp_path, "0.0.0.0": "127.0.0.1"}
    # An empty secret means the default, which is SQLite.
    serve = command_of(
        templates["server"], {"IFAC_DATABASE_URL": ""}, places | {"3000": free_port()}
    )
    done = subprocess.run(serve, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "replicas cannot share a SQLite file" in done.stderr
    assert not list(tmp_path.glob("*.db"))
