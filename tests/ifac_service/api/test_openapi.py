"""The OpenAPI document is valid, and the service keeps to it."""

import subprocess
from pathlib import Path

from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from harness.applicants import FEATURES, people
from harness.machine import IFAC
from harness.servers import make_keys, serving

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,ignored_auth"
)


def test_the_document_is_valid_and_lists_the_models_features(server):
    document = server.ok("GET", "/openapi.json")
    validate(document)
    features = document["components"]["schemas"]["Features"]
    assert features["required"] == FEATURES
    assert "Sales" in features["properties"]["job"]["examples"]
    assert "null" in features["properties"]["sex"]["type"]
    assert features == server.ok("GET", "/model")["input_schema"]


def test_schemathesis_finds_no_fault(model_folder, tmp_path):
    keys = make_keys(tmp_path / "ifac-keys.toml")
    with serving(model_folder, tmp_path, keys=keys) as server:
        for answer in server.batch(people(500))[:40]:
            server.ok("POST", f"/reviews/{answer['id']}", json={"decision": "granted"})
        command = [Path(IFAC).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {keys['admin']}", "--checks", CHECKS]
        command += ["--seed", "1", "--max-examples", "15", "--generation-database", "none"]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-6000:]


def test_its_schemas_take_a_whole_number_as_a_label_and_state_the_limits(server):
    schemas = server.ok("GET", "/openapi.json")["components"]["schemas"]
    verdict = OAS31Validator(schemas["NewVerdict"])
    assert verdict.is_valid({"decision": 1})
    assert not verdict.is_valid({"decision": 1, "notes": ""})
    assert not OAS31Validator(schemas["PredictRequest"]["properties"]["id"]).is_valid("a" * 257)
