"""A malformed request gets a 4xx that names the cause, and never silence."""

import socket

import pytest

EXPECT = b"\r\nExpect: 100-continue"


@pytest.mark.parametrize(
    ("head", "status", "cause"),
    [
        (b"GET http://[/ HTTP/1.1", 400, b"URL is invalid"),
        (b"GET http://]/ HTTP/1.1", 400, b"URL is invalid"),
        (b"GET http://[::1/acme/odd HTTP/1.0", 400, b"URL is invalid"),
        (b"POST http://[/ HTTP/1.1" + EXPECT, 400, b"URL is invalid"),
        (b"GET /\xff HTTP/1.1", 400, b"percent-encoded"),
        (b"GET //acme/odd?search=\xff HTTP/1.1", 400, b"percent-encoded"),
        (b"POST / HTTP/1.1\r\nContent-Length: " + b"9" * 5000, 400, b"Content-Length is invalid"),
        (b"POST / HTTP/1.1\r\nContent-Length: x" + EXPECT, 400, b"Content-Length is invalid"),
        (b"POST / HTTP/1.1\r\nContent-Length: 999999999" + EXPECT, 413, b"max_body"),
        (b"GET /-/healthz HTTP/1.1" + EXPECT, 200, b"ok"),
        (b"OPTIONS * HTTP/1.1", 404, b"no mirror named"),
        (b"GET /%00 HTTP/1.1", 404, b"no mirror named"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_malformed_request_is_answered(server, head, status, cause):
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=20) as client:
        client.sendall(head + b"\r\nConnection: close\r\n\r\n")
        with client.makefile("rb") as stream:
            answer = stream.read()
    assert answer.split(b" ")[1:2] == [b"%d" % status]
    assert cause in answer
