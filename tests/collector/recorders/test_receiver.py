"""The receiver, over real sockets."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spanbench_collector.recorders.otlp.receiver import MAX_BODY_BYTES, Receiver
from spanbench_core.errors import InputError
from support.otlp import message, span

SPAN = span("checkout", {"order.id": "é", "n": 3, "ok": True, "tags": ["a"]})
BODY = json.dumps(message(SPAN)).encode()
JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {**JSON, "Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as shared:
        yield shared


@pytest.fixture
def taken():
    return []


@pytest.fixture
def url(taken):
    with Receiver(taken.extend) as receiver:
        yield receiver.url


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=20)


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (BODY, {"Content-Type": "Application/JSON; charset=utf-8"}),
        (gzip.compress(BODY), GZIP),
        ([BODY[:7], BODY[7:]], JSON),  # Chunked.
    ],
    ids=["plain", "gzip", "chunked"],
)
def test_json_arrives_whole_on_a_connection_that_stays_open(client, url, taken, content, headers):
    replies = [client.post(f"{url}/v1/traces", content=content, headers=headers) for _ in range(2)]
    assert [(reply.status_code, reply.json()) for reply in replies] == [(200, {})] * 2
    assert replies[0].extensions["network_stream"] is replies[1].extensions["network_stream"]
    assert taken == [SPAN, SPAN]


def test_protobuf_is_answered_in_protobuf(client, url, taken):
    request = ExportTraceServiceRequest()
    sent = request.resource_spans.add().scope_spans.add().spans.add(name="a", flags=0x300, kind=3)
    sent.trace_id, sent.span_id, sent.parent_span_id = b"\x01" * 16, b"\xfe" * 8, b"\x02" * 8
    sent.start_time_unix_nano, sent.status.code = 5, 2
    sent.attributes.add(key="zero").value.int_value = 0
    reply = client.post(f"{url}/v1/traces", content=request.SerializeToString(), headers=PROTOBUF)
    assert (reply.status_code, reply.content, reply.headers["content-type"]) == (200, b"", *PROTOBUF.values())
    (got,) = taken
    assert (got.trace_id, got.span_id, got.attributes) == ("01" * 16, "fe" * 8, {"zero": 0})
    assert (got.is_error, got.otlp_kind, got.parent_is_remote) == (True, 3, True)


@pytest.mark.parametrize(
    ("path", "content"),
    [("/v1/metrics", b"{}"), ("/v1/logs", b"{}"), ("/v1/traces", b"{}"), ("/v1/traces", b"")],
)
def test_other_signals_and_empty_requests_succeed(client, url, taken, path, content):
    assert client.post(url + path, content=content, headers=JSON).status_code == 200
    assert taken == []


@pytest.mark.parametrize(
    ("path", "content", "headers", "status"),
    [
        ("/v1/traces", BODY[:-9], JSON, 400),
        ("/v1/traces", b"[1]", JSON, 400),
        ("/v1/traces", b"[" * 100_000, JSON, 400),
        ("/v1/traces", b"\xff\xff", PROTOBUF, 400),
        ("/v1/traces", gzip.compress(BODY)[:-9], GZIP, 400),
        ("/v1/traces", BODY, {**JSON, "Origin": "https://example.test"}, 403),
        ("/", BODY, JSON, 404),
        ("/v1/traces", BODY * 5000, {"Content-Type": "text/plain"}, 415),
        ("/v1/traces", BODY, {**JSON, "Content-Encoding": "zstd"}, 415),
    ],
    ids=["cut", "array", "deep", "protobuf", "cut gzip", "browser", "path", "type", "encoding"],
)
def test_a_bad_request_is_told_why_and_the_next_is_served(client, url, taken, path, content, headers, status):
    reply = client.post(url + path, content=content, headers=headers)
    assert (reply.status_code, taken) == (status, [])
    if headers is PROTOBUF:
        assert reply.content[:2] == bytes([0x12, len(reply.content) - 2])
    else:
        assert reply.json()["message"]
    assert client.post(f"{url}/v1/traces", content=BODY, headers=JSON).status_code == 200


def test_the_size_limit_holds_as_sent_and_after_decompression(client, url):
    packed = gzip.compress(b" " * (MAX_BODY_BYTES + 1), compresslevel=1)
    assert client.post(f"{url}/v1/traces", content=packed, headers=GZIP).status_code == 413
    head = b"POST /v1/traces HTTP/1.1\r\nHost: here\r\nContent-Type: application/json\r\n"
    with connect(url) as connection:
        connection.sendall(head + b"Content-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1))
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    chunks = (b" " * 2**20 for _ in range(65))
    assert client.post(f"{url}/v1/traces", content=chunks, headers=JSON).status_code == 413


def test_a_token_is_checked_on_every_path(client, taken):
    with Receiver(taken.extend, token="right", routes={"/note": taken.append}) as receiver:
        for path in ("/v1/traces", "/note"):
            sent = [
                JSON,
                {**JSON, "Authorization": "Bearer wrong"},
                {**JSON, "Authorization": "Bearer right"},
            ]
            codes = [client.post(receiver.url + path, content=BODY, headers=h).status_code for h in sent]
            assert codes == [401, 401, 200]
    assert taken == [SPAN, BODY]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.test"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(InputError, match="SPANBENCH_TOKEN"):
        Receiver(print, host)


def test_a_port_in_use_is_named(url):
    port = httpx.URL(url).port
    with pytest.raises(InputError, match=f"port {port}"), Receiver(print, port=port):
        pass


def test_a_failed_write_asks_the_sender_to_try_again(client):
    def full_disk(spans):
        raise OSError(28, "No space left on device")

    with Receiver(full_disk) as receiver:
        reply = client.post(f"{receiver.url}/v1/traces", content=BODY, headers=JSON)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")


def test_the_answer_and_the_end_both_wait_for_the_write(client, taken):
    arrived, may_write = threading.Event(), threading.Event()

    def slow_write(spans):
        arrived.set()
        may_write.wait(20)
        taken.extend(spans)

    with ThreadPoolExecutor() as pool:
        with Receiver(slow_write) as receiver:
            idle = connect(receiver.url)
            reply = pool.submit(client.post, f"{receiver.url}/v1/traces", content=BODY, headers=JSON)
            assert arrived.wait(20) and not reply.done()
            threading.Timer(0.1, may_write.set).start()
        assert taken == [SPAN]
        assert reply.result().status_code == 200
    with idle:
        assert idle.recv(1) == b""
