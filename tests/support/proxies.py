"""A small proxy that speaks HTTP, SOCKS4 and SOCKS5 on one port, and notes what it is asked.

Whatever host a client names, the proxy connects to that port on loopback, and only if the port
is one that the test has allowed.
"""

import base64
import contextlib
import hashlib
import ipaddress
import select
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit
from urllib.request import parse_http_list, parse_keqv_list


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def read(self, count):
        return b"".join(self.rfile.read(1) for _ in range(count))

    def read_to_nul(self):
        return b"".join(iter(lambda: self.rfile.read(1).strip(b"\0"), b""))

    def handle(self):
        with contextlib.suppress(OSError):
            if first := self.read(1):
                {b"\x04": self.socks4, b"\x05": self.socks5}.get(first, self.http)(first)

    def socks4(self, _):
        fields = self.read(7)
        self.read_to_nul()  # the user
        host = str(ipaddress.ip_address(fields[3:]))
        if host.startswith("0.0.0."):  # SOCKS4a: a name follows
            host = self.read_to_nul().decode()
        self.relay("socks4", host, int.from_bytes(fields[1:3]), b"\0\x5a" + bytes(6))

    def socks5(self, _):
        self.read(self.read(1)[0])  # the ways to log in
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\0")
        if self.server.login:
            self.read(1)
            login = tuple(self.read(self.read(1)[0]).decode() for _ in range(2))
            self.wfile.write(b"\x01\0" if login == self.server.login else b"\x01\x01")
            if login != self.server.login:
                return
        if (kind := self.read(4)[3]) == 3:
            host = self.read(self.read(1)[0]).decode()
        else:
            host = str(ipaddress.ip_address(self.read(4 if kind == 1 else 16)))
        self.relay("socks5", host, int.from_bytes(self.read(2)), b"\x05\0\0\x01" + bytes(6))

    def http(self, first):
        method, target, _ = (first + self.rfile.readline()).decode().split()
        lines = iter(lambda: self.rfile.readline().decode().strip(), "")
        headers = dict(line.split(": ", 1) for line in lines)
        body = self.read(int(headers.get("Content-Length", 0)))
        if not self.is_allowed(method, headers.pop("Proxy-Authorization", "")):
            self.wfile.write(
                b"HTTP/1.1 407 Log in\r\nConnection: close\r\nContent-Length: 2\r\n"
                b'Proxy-Authenticate: %b realm="r", nonce="n"\r\n\r\nno' % self.server.challenge
            )
        elif method == "CONNECT":
            url = urlsplit(f"//{target}")
            self.relay("connect", url.hostname, url.port, b"HTTP/1.1 200 OK\r\nVia: proxy\r\n\r\n")
        else:
            url = urlsplit(target)
            head = [f"{method} {url._replace(scheme='', netloc='').geturl()} HTTP/1.0"]
            head += [f"{name}: {value}" for name, value in headers.items()]
            request = "\r\n".join([*head, "", ""]).encode() + body
            self.relay("forward", url.hostname, url.port, b"", request)

    def is_allowed(self, method, authorization):
        if not self.server.login:
            return True
        user, password = self.server.login
        scheme, _, proof = authorization.partition(" ")
        if scheme.encode() != self.server.challenge:
            return False
        if scheme == "Basic":
            return base64.b64decode(proof).decode() == f"{user}:{password}"
        fields = parse_keqv_list(parse_http_list(proof))
        secret, asked = _md5(f"{user}:r:{password}"), _md5(f"{method}:{fields['uri']}")
        return fields["response"] == _md5(f"{secret}:n:{asked}")

    def relay(self, kind, host, port, greeting, request=b""):
        self.server.asked.add((kind, host))
        if (host, port) in self.server.routes:
            port = self.server.routes[host, port]
        elif port not in self.server.ports:
            return
        with socket.create_connection(("127.0.0.1", port)) as target:
            self.wfile.write(greeting)
            target.sendall(request)
            other = {self.connection: target, target: self.connection}
            while ready := select.select(list(other), [], [], 30)[0]:
                if not (data := ready[0].recv(2**16)):
                    return
                other[ready[0]].sendall(data)


def _md5(text):
    return hashlib.md5(text.encode()).hexdigest()


class Proxy(socketserver.ThreadingTCPServer):
    """Use it in a `with` block. `asked` holds the protocol and the host of each request."""

    daemon_threads = True
    login = None
    challenge = b"Basic"

    def __init__(self, *ports, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.ports = ports
        self.routes = {}  # from a host and its port to another port on loopback
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.asked = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
