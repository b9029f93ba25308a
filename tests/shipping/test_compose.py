"""`compose.yaml`, as Compose reads it. No container is started."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.machine import ROOT, program

GIVEN = {"IFAC_USER": "1000", "IFAC_MODEL": ".", "POSTGRES_PASSWORD": "a", "GRAFANA_PASSWORD": "b"}


def config(env):
    command = [program("docker-compose"), "--env-file=/dev/null", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("name", GIVEN)
def test_there_is_no_default_for(name):
    done = config({other: value for other, value in GIVEN.items() if other != name})
    assert done.returncode
    assert name in done.stderr


def test_ports_are_on_loopback_and_the_parts_find_each_other():
    services = json.loads(config(GIVEN).stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    addresses = {
        name: f"{name}:{s['ports'][0]['target']}" for name, s in services.items() if "ports" in s
    }

    def mounted(service, target):
        (source,) = (v["source"] for v in services[service]["volumes"] if v["target"] == target)
        return Path(source)

    settings = yaml.safe_load(mounted("prometheus", "/etc/prometheus/prometheus.yml").read_text())
    (job,), (secret,) = settings["scrape_configs"], services["prometheus"]["secrets"]
    assert job["static_configs"] == [{"targets": [addresses["ifac"]]}]
    assert job["authorization"]["credentials_file"] == f"/run/secrets/{secret['source']}"
    assert mounted("prometheus", f"/etc/prometheus/{settings['rule_files'][0]}").is_file()
    provisioning = mounted("grafana", "/etc/grafana/provisioning")
    sources, boards = (
        yaml.safe_load(next(provisioning.glob(f"{kind}/*.yml")).read_text())
        for kind in ("datasources", "dashboards")
    )
    assert sources["datasources"][0]["url"] == f"http://{addresses['prometheus']}"
    assert len(list(mounted("grafana", boards["providers"][0]["options"]["path"]).iterdir())) == 2
