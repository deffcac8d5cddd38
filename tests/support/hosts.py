"""Real upstream servers on loopback: git's own, behind HTTP, TLS, git:// and SSH."""

import base64
import contextlib
import getpass
import gzip
import os
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

from tests.support.repos import git
from tests.support.tools import need, run, wait_until


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        login = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1]).decode()
        host.logins.append(login)
        host.before(body)
        if host.redirect_to:
            self.answer(302, {"Location": host.redirect_to + self.path})
        elif host.password and login.partition(":")[2] != host.password:
            # Some servers repeat what they were sent.
            challenge = {"WWW-Authenticate": 'Basic realm="git"', "Content-Type": "text/plain"}
            self.answer(401, challenge, f"refused {login}\n".encode())
        else:
            self.run_backend(body)

    do_POST = do_GET

    def run_backend(self, body):
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.server.protocol or self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": unquote(path),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        if (
            self.server.is_strict
            and not (self.server.root / path[1:].split("/info/")[0].split("/git-")[0]).is_dir()
        ):
            return self.answer(404, {})
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def answer(self, status, headers, content=b""):
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, value)
            self.end_headers()
            is_cut = self.server.cuts_packs and b"PACK" in content
            self.wfile.write(content[: len(content) // 2] if is_cut else content)

    def log_message(self, *_):
        pass


class HttpHost(ThreadingHTTPServer):
    """`git http-backend`, with attributes that make it demand a password or misbehave."""

    password = redirect_to = protocol = None
    cuts_packs = is_strict = False

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.logins = []
        self.before = lambda body: None

    def use_tls(self):
        self.certificate, key = _certificate(self.root)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")


def _certificate(folder, names=()):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    subjects = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    command = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=127.0.0.1", "-addext", f"subjectAltName={subjects}"]
    run(*command, "-keyout", key, "-out", certificate)
    return certificate, key


@contextlib.contextmanager
def http_host(root, *, tls=False, kind=HttpHost):
    with kind(root) as host:
        if tls:
            host.use_tls()
        threading.Thread(target=host.serve_forever, args=(0.02,)).start()
        try:
            yield host
        finally:
            host.shutdown()


@contextlib.contextmanager
def silent_host():
    """Accepts connections, and never says a word."""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def closed_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def free_port():
    with closed_port() as port:
        return port


@contextlib.contextmanager
def _daemon(command_for, port=None):
    port = port or free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command_for(port), stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_listening)
            yield port
        finally:
            process.terminate()


@contextlib.contextmanager
def nginx(folder, port, *servers, names=()):
    """Speaks TLS on `port`, and yields its certificate. Each server is the body of a block."""
    certificate, key = _certificate(folder, names)
    blocks = "".join(f"server {{ listen 127.0.0.1:{port} ssl;\n{body}\n}}\n" for body in servers)
    spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {' '.join(f'{name}_temp_path {folder};' for name in spools)}\n"
        f"ssl_certificate {certificate}; ssl_certificate_key {key}; root {folder}/nothing;\n"
        f"{blocks}}}\n"
    )
    command = [need("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    with _daemon(lambda _: command, port):
        yield certificate


@contextlib.contextmanager
def git_host(root):
    program = need(git("--exec-path").decode().strip() + "/git-daemon")
    options = ["--listen=127.0.0.1", "--export-all", f"--base-path={root}"]
    with _daemon(lambda port: [program, f"--port={port}", *options]) as port:
        yield f"git://127.0.0.1:{port}"


@contextlib.contextmanager
def ssh_host(folder):
    sshd = need("sshd")
    for name in ("host", "client", "stranger"):
        run(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/client.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nUsePAM yes\n"
        "KbdInteractiveAuthentication no\n"
    )
    with _daemon(lambda port: [sshd, "-D", "-p", str(port), "-f", folder / "sshd_config"]) as port:
        for name, key in (("known_hosts", "host"), ("wrong_hosts", "stranger")):
            public = (folder / f"{key}.pub").read_text()
            (folder / name).write_text(f"[127.0.0.1]:{port} {public}")
        yield SimpleNamespace(port=port, user=getpass.getuser(), folder=folder)
