"""Clients that stop reading."""

import http.client
import socket
from urllib.parse import urlsplit


def stalled(url, headers=(), body=None):
    """Sends a request and reads nothing. Its small buffer stops the server's sending early."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.sock = socket.socket()
    connection.sock.settimeout(120)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    connection.sock.connect((parts.hostname, parts.port))
    target = parts._replace(scheme="", netloc="").geturl()
    connection.request("POST" if body else "GET", target, body, dict(headers))
    return connection


def stalled_clone(url, commit_id):
    return stalled(f"{url}/git-upload-pack", body=f"0032want {commit_id}\n00000009done\n".encode())


def wait_for_first_byte(connection):
    assert connection.sock.recv(1, socket.MSG_PEEK)
