"""Traces, as a collector on loopback receives them; and counters before their first rise."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.applicants import people
from harness.servers import serving
from ifac_service.api.tracing import tracer_provider

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_trace_is_continued_with_no_values_and_counters_start_at_zero(
    collector, model_folder, tmp_path
):
    endpoint = f"http://127.0.0.1:{collector.server_port}"
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "no_proxy": "127.0.0.1"}
    with serving(model_folder, tmp_path, env=env) as server:
        for status in ("200", "429", "503"):
            assert [
                s.value
                for s in server.metric("ifac_requests_total", route="/predict", status=status)
            ] == [0]
        unseen = server.metric("ifac_decisions_total", reason="unseen_value", source="online")
        assert [sample.value for sample in unseen] == [0] * 6

        headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
        request = {
            "id": "PRIVATE",
            "subject": "PRIVATE",
            "features": people(1)[0] | {"job": "PRIVATE"},
        }
        server.post("/predict", json=request, headers=headers)
        server.post("/predict", json={"features": people(1)[0] | {"income": "PRIVATE"}})
        server.get("/decisions/PRIVATE")
        server.get("/decisions?subject=PRIVATE")
        server.stop()
    assert b"PRIVATE" not in b"".join(collector.bodies)
    exported = (
        r
        for body in collector.bodies
        for r in ExportTraceServiceRequest.FromString(body).resource_spans
    )
    spans = [
        span for resource in exported for scope in resource.scope_spans for span in scope.spans
    ]
    assert [span.name for span in spans] == ["POST /predict"] * 2 + [
        "GET /decisions/{id}",
        "GET /decisions",
    ]
    assert (spans[0].trace_id.hex(), spans[0].parent_span_id.hex()) == (TRACE, PARENT)


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_without_an_endpoint_or_when_turned_off_there_is_no_tracer(env, monkeypatch, collector):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert tracer_provider() is None
