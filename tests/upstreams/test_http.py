"""Our own requests take the route that a git fetch takes, and trust what it trusts."""

import base64
import contextlib
import gzip
import hashlib
import os
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from forge.base.errors import Cause, CommandError
from forge.git.http_settings import http_settings
from forge.git.transport import Login, transport_for
from forge.records.addresses import split_address
from forge.upstreams.http.client import explain, open_http
from tests.support.github_api import GitHubApi
from tests.support.hosts import http_host, silent_host
from tests.support.proxies import Proxy
from tests.support.tools import need, run

REFS = f"{'1' * 40}\trefs/heads/main\n".encode()


@pytest.fixture(autouse=True)
def configure(monkeypatch, tmp_path):
    """Sets variables and, for names with a dot, keys of git's configuration."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("SSL_CERT_", "CURL_CA_")):
            monkeypatch.delenv(name)

    def apply(settings, **places):
        file = tmp_path / "gitconfig"
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(file))
        for name, value in settings.items():
            if "." in name:
                run("git", "config", "--file", file, name.format(**places), value.format(**places))
            else:
                monkeypatch.setenv(name, value.format(**places))

    return apply


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """One certificate for servers and one for clients, in each form that git can be given."""
    folder, openssl = tmp_path_factory.mktemp("keys"), need("openssl")
    for name in ("server", "client"):
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj"
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
        run(
            openssl,
            *request.split(),
            f"/CN={name}",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            *files,
        )
    both = [(folder / f"client.{kind}").read_text() for kind in ("pem", "key")]
    (folder / "both.pem").write_text("".join(both))
    for name in ("plain", "hashed"):
        (folder / name).mkdir()
        shutil.copy(folder / "server.pem", folder / name)
    run(openssl, "rehash", folder / "hashed")
    export = [openssl, "pkey", "-in", folder / "server.key", "-pubout", "-outform", "der"]
    public = subprocess.run(export, capture_output=True, check=True).stdout
    pin = f"sha256//{base64.b64encode(hashlib.sha256(public).digest()).decode()}"
    return SimpleNamespace(folder=folder, pin=pin)


def server_tls(keys, *, wants_client=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys.folder / "server.pem", keys.folder / "server.key")
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    if wants_client:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(keys.folder / "client.pem")
    return context


class _Handler(BaseHTTPRequestHandler):
    """Enough of git's dumb protocol for `git ls-remote`."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = body or (REFS if "/info/refs" in self.path else b"ref: refs/heads/main\n")
        self.server.clients.add(self.client_address)
        self.send_response(200)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", len(body) + ("/cut" in self.path))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)
        self.close_connection = "/keep" not in self.path

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass


class _KeepingHandler(_Handler):
    protocol_version = "HTTP/1.1"


@contextlib.contextmanager
def origin(tls=None, address="127.0.0.1", handler=_Handler):
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        server = Server((address, 0), handler)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with server:
        server.clients = set()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def git_reaches(url):
    try:
        return REFS in transport_for(split_address(url), Login()).git.run("ls-remote", url)
    except CommandError:
        return False


def we_reach(url):
    with open_http(url) as http:
        try:
            return http.get(f"{url}/info/refs").content == REFS
        except httpx.HTTPError:
            return False


def outcomes(url, proxy):
    """For git and then for us: whether the host answered, and what the proxy was asked."""
    results = []
    for reaches in (git_reaches, we_reach):
        proxy.asked = set()
        results.append((reaches(url), {" ".join(each) for each in proxy.asked}))
    return results


@pytest.mark.parametrize(
    ("scheme", "settings", "route"),
    [
        ("http", {}, None),
        ("http", {"http_proxy": "http://{proxy}"}, "forward localhost"),
        ("http", {"http_proxy": "{proxy}"}, "forward localhost"),
        ("http", {"HTTP_PROXY": "{proxy}", "https_proxy": "{proxy}"}, None),
        ("https", {"http_proxy": "{proxy}"}, None),
        ("https", {"HTTPS_PROXY": "http://{proxy}/"}, "connect localhost"),
        (
            "https",
            {"HTTPS_PROXY": "socks4://{proxy}", "https_proxy": "{proxy}"},
            "connect localhost",
        ),
        ("https", {"all_proxy": "socks4://{proxy}", "HTTPS_PROXY": "{proxy}"}, "connect localhost"),
        ("https", {"all_proxy": "{proxy}", "https_proxy": ""}, None),
        ("https", {"all_proxy": "socks5h://{proxy}"}, "socks5 localhost"),
        ("http", {"ALL_PROXY": "socks5h://{proxy}"}, "socks5 localhost"),
        ("https", {"all_proxy": "socks4a://{proxy}"}, "socks4 localhost"),
        ("https", {"all_proxy": "socks4://{proxy}"}, "socks4 127.0.0.1"),
        ("https", {"all_proxy": "socks://{proxy}"}, "socks4 127.0.0.1"),
        (
            "https",
            {"http.proxy": "{proxy}", "https_proxy": "socks4://{proxy}"},
            "connect localhost",
        ),
        ("https", {"http.proxy": "", "https_proxy": "{proxy}"}, None),
        ("https", {"http.proxy": "{proxy}", "no_proxy": "localhost"}, None),
        ("https", {"http.proxy": "{proxy}", "NO_PROXY": "*", "no_proxy": ""}, "connect localhost"),
        ("https", {"http.{origin}.proxy": "socks5h://{proxy}"}, "socks5 localhost"),
        ("https", {"http.{origin}/team/.proxy": "{proxy}"}, "connect localhost"),
        ("https", {"http.{origin}/tea.proxy": "{proxy}"}, None),
        ("https", {"http.https://localhost.proxy": "{proxy}"}, None),  # another port
        ("https", {"http.{origin}.proxy": "", "http.proxy": "{proxy}"}, None),
        ("https", {"http.{origin}/team.proxy": "", "http.{origin}.proxy": "{proxy}"}, None),
    ],
)
def test_the_same_proxy_is_chosen(configure, keys, scheme, settings, route):
    tls = server_tls(keys) if scheme == "https" else None
    with origin(tls) as host, Proxy(host.server_port) as proxy:
        url = f"{scheme}://localhost:{host.server_port}"
        configure({"GIT_SSL_NO_VERIFY": "1", **settings}, proxy=proxy.address, origin=url)
        assert outcomes(f"{url}/team/up.git", proxy) == [(True, {route} - {None})] * 2


def test_socks5_without_the_h_is_given_an_address(configure):
    with origin() as host, Proxy(host.server_port) as proxy:
        configure({"all_proxy": f"socks5://{proxy.address}"})
        for reached, asked in outcomes(f"http://localhost:{host.server_port}/up", proxy):
            assert reached
            assert asked in ({"socks5 127.0.0.1"}, {"socks5 ::1"})


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("localhost", "*", True),
        ("localhost", "other, LOCALHOST", True),
        ("localhost", "other localhost", True),
        ("localhost", ".localhost", True),
        ("localhost", "host,*.localhost,127.0.0.1", False),
        ("localhost", "other,*", False),
        ("localhost", "[::1],fd00::/8,10.0.0.0/8,,[,a:b:c/x,münchen", False),
        ("git.localhost", ".localhost", True),
        ("git.localhost", "localhost", True),
        ("127.0.0.1", "[::1],fd00::/8,127.0.0.0/8", True),
        ("127.0.0.1", "127.0.1.0/24,0.0.1,localhost", False),
        ("[::1]", "::1", True),
        ("[::1]", "localhost,[::1]", True),
        ("[::1]", "fd00::/8", False),
    ],
)
def test_the_same_hosts_bypass_the_proxy(configure, host, no_proxy, is_direct):
    address = "::1" if host == "[::1]" and is_direct else "127.0.0.1"
    with origin(address=address) as server, Proxy(server.server_port) as proxy:
        configure({"http_proxy": proxy.address, "no_proxy": no_proxy})
        asked = set() if is_direct else {f"forward {host.strip('[]')}"}
        assert outcomes(f"http://{host}:{server.server_port}/up", proxy) == [(True, asked)] * 2


def test_a_range_of_ipv6_addresses_bypasses_the_proxy(configure):
    """Git is no judge here: curl documents this, but its 7.88 does not do it."""
    with origin(address="::1") as host, Proxy() as proxy:
        configure({"http_proxy": proxy.address, "no_proxy": "::/120"})
        assert (we_reach(f"http://[::1]:{host.server_port}/up"), proxy.asked) == (True, set())


@pytest.mark.parametrize(
    ("scheme", "challenge", "settings", "works"),
    [
        ("http", b"Basic", {"all_proxy": "http://me:p%40ss@{proxy}"}, True),
        ("https", b"Basic", {"all_proxy": "me:p%40ss@{proxy}"}, True),
        ("https", b"Digest", {"all_proxy": "http://me:p%40ss@{proxy}"}, True),
        ("https", b"Basic", {"all_proxy": "socks5h://me:p%40ss@{proxy}"}, True),
        ("https", b"Basic", {"all_proxy": "socks5h://me:wrong@{proxy}"}, False),
        ("https", b"Basic", {"all_proxy": "http://me:wrong@{proxy}"}, False),
        (
            "https",
            b"Digest",
            {"http.proxy": "me:p%40ss@{proxy}", "http.proxyAuthMethod": "basic"},
            False,
        ),
    ],
)
def test_a_proxy_gets_the_same_login(configure, keys, scheme, challenge, settings, works):
    tls = server_tls(keys) if scheme == "https" else None
    with origin(tls) as host, Proxy(host.server_port) as proxy:
        proxy.login, proxy.challenge = ("me", "p@ss"), challenge
        configure({"http.sslVerify": "false", **settings}, proxy=proxy.address)
        url = f"{scheme}://127.0.0.1:{host.server_port}/up"
        assert (git_reaches(url), we_reach(url)) == (works, works)


@pytest.mark.parametrize(
    ("settings", "works"),
    [
        ({}, False),
        ({"GIT_SSL_CAINFO": "{keys}/server.pem"}, True),
        ({"http.sslCAInfo": "{keys}/server.pem"}, True),
        ({"http.sslCAInfo": "~/server.pem", "HOME": "{keys}"}, True),
        ({"http.sslCAInfo": "{keys}/server.pem", "GIT_SSL_CAINFO": "{keys}/client.pem"}, False),
        ({"http.sslCAInfo": "{keys}/client.pem", "SSL_CERT_FILE": "{keys}/server.pem"}, False),
        ({"http.sslCAInfo": "{keys}/missing.pem"}, False),
        ({"http.{origin}.sslCAInfo": "{keys}/server.pem"}, True),
        ({"http.https://127.0.0.2.sslCAInfo": "{keys}/server.pem"}, False),
        ({"http.sslCAPath": "{keys}/hashed"}, True),
        ({"GIT_SSL_CAPATH": "{keys}/hashed"}, True),
        ({"http.sslVerify": "Off"}, True),
        ({"http.sslVerify": "off", "http.{origin}.sslVerify": "yes"}, False),
        ({"GIT_SSL_NO_VERIFY": "0"}, True),
        ({"GIT_SSL_NO_VERIFY": "1", "http.sslVersion": "tlsv1.3"}, False),
        ({"http.sslCAInfo": "{keys}/server.pem", "http.pinnedPubkey": "{pin}"}, True),
        ({"http.sslCAInfo": "{keys}/server.pem", "http.pinnedPubkey": "sha256//AAAA"}, False),
    ],
)
def test_the_same_certificates_are_trusted(configure, keys, settings, works):
    with origin(server_tls(keys)) as host:
        url = f"https://127.0.0.1:{host.server_port}"
        configure(settings, keys=keys.folder, pin=keys.pin, origin=url)
        assert (git_reaches(f"{url}/up"), we_reach(f"{url}/up")) == (works, works)


@pytest.mark.parametrize(
    "settings",
    [
        {"SSL_CERT_FILE": "{keys}/server.pem", "CURL_CA_BUNDLE": "{keys}/client.pem"},
        {"SSL_CERT_FILE": "{keys}/client.pem", "CURL_CA_BUNDLE": "{keys}/server.pem"},
        {"SSL_CERT_DIR": "{keys}/hashed"},
        {"http.sslCAPath": "{keys}/plain"},
    ],
)
def test_what_only_some_builds_of_git_trust_is_trusted(configure, keys, settings):
    with origin(server_tls(keys)) as host:
        configure(settings, keys=keys.folder)
        assert we_reach(f"https://127.0.0.1:{host.server_port}/up")


@pytest.mark.parametrize(
    ("settings", "works"),
    [
        ({}, False),
        ({"http.sslCert": "{keys}/client.pem", "http.sslKey": "{keys}/client.key"}, True),
        ({"GIT_SSL_CERT": "{keys}/client.pem", "GIT_SSL_KEY": "{keys}/client.key"}, True),
        ({"http.{origin}.sslCert": "{keys}/both.pem"}, True),
        ({"http.https://127.0.0.2.sslCert": "{keys}/both.pem"}, False),
    ],
)
def test_the_same_client_certificate_is_shown(configure, keys, settings, works):
    with origin(server_tls(keys, wants_client=True)) as host:
        url = f"https://127.0.0.1:{host.server_port}"
        configure({"http.sslCAInfo": "{keys}/server.pem", **settings}, keys=keys.folder, origin=url)
        assert (git_reaches(f"{url}/up"), we_reach(f"{url}/up")) == (works, works)


@pytest.mark.parametrize(("authority", "works"), [("server.pem", True), ("client.pem", False)])
def test_a_proxy_behind_tls_has_certificates_of_its_own(configure, keys, authority, works):
    proxy_tls = server_tls(keys, wants_client=True)
    with origin(server_tls(keys)) as host, Proxy(host.server_port, tls=proxy_tls) as proxy:
        settings = {
            "https_proxy": f"https://{proxy.address}",
            "http.sslCAInfo": "{keys}/server.pem",
            "http.proxySSLCAInfo": "{keys}/" + authority,
            "http.proxySSLCert": "{keys}/client.pem",
            "GIT_PROXY_SSL_KEY": "{keys}/client.key",
        }
        configure(settings, keys=keys.folder)
        url = f"https://127.0.0.1:{host.server_port}/up"
        assert (git_reaches(url), we_reach(url)) == (works, works)


@pytest.mark.parametrize(
    ("url", "inherited"),
    [
        ("https://git.example:443/api/v4", {"sslcert", "pinnedpubkey"}),
        ("https://api.git.example/repos", {"sslcert"}),
        ("https://files.git.example/", set()),
        ("https://git.example:8443/", set()),
        ("http://git.example/", set()),
    ],
)
def test_a_repositorys_settings_hold_for_its_hosts_api_alone(configure, url, inherited):
    section = "http.https://git.example/team"
    configure({f"{section}.sslCert": "/me.pem", f"{section}.pinnedPubkey": "/host.pem"})
    settings = http_settings(url, "https://git.example/team/up.git")
    assert settings.keys() - {"proxy", "noproxy"} == inherited


def test_a_failure_names_its_cause_and_no_password(configure, keys, monkeypatch):
    def failure(url, **options):
        with open_http() as http, pytest.raises(httpx.HTTPError) as caught:
            http.get(url, **options)
        return type(caught.value), explain(caught.value, "the host")

    with origin(server_tls(keys)) as host:
        assert failure(f"https://127.0.0.1:{host.server_port}")[1].cause is Cause.UNTRUSTED
    with origin() as host:
        assert failure(f"http://127.0.0.1:{host.server_port}/cut")[0] is httpx.RemoteProtocolError
    with silent_host() as url:
        assert failure(url, timeout=0.1)[0] is httpx.ReadTimeout
        assert failure(url.replace("http", "https"), timeout=0.1)[0] is httpx.ConnectTimeout
        for proxy in ("gopher://me:s3cret@127.0.0.1", "http://me:s3cret@127.0.0.1:port"):
            monkeypatch.setenv("http_proxy", proxy)
            error = failure(url)[1]
            assert (error.cause, "s3cret" in str(error)) == (Cause.UNREACHABLE, False)
            assert "proxy" in str(error)
    assert failure("file://localhost/nothing")[0] is httpx.UnsupportedProtocol


def test_bodies_arrive_whole_and_in_pieces_over_one_connection():
    sent = os.urandom(2**20)
    with origin(handler=_KeepingHandler) as host, open_http() as http:
        url = f"http://127.0.0.1:{host.server_port}/keep"
        assert http.head(url).content == b""
        with http.stream("POST", url, content=sent) as response:
            pieces = list(response.iter_bytes())
        assert (b"".join(pieces), len(host.clients)) == (sent, 1)
        assert len(pieces) > 1
        with http.stream("POST", url, content=sent) as abandoned:
            next(abandoned.iter_raw())
            assert http.post(url, content=b"meanwhile").content == b"meanwhile"
        assert http.post(url, content=b"after").content == b"after"


def test_a_mirror_and_its_api_are_reached_through_a_proxy(configure, forge, upstream, tmp_path):
    with (
        http_host(tmp_path) as host,
        GitHubApi(upstream) as api,
        Proxy(host.server_port, api.server_port) as proxy,
    ):
        api.open(1)
        configure({"http.proxy": f"socks5h://{proxy.address}", "no_proxy": "[::1],fd00::/8"})
        options = [each.replace("127.0.0.1", "api.localhost") for each in api.options]
        url = host.url.replace("127.0.0.1", "localhost")
        assert "1 pull request" in forge.run("add", f"{url}/up.git", *options)
    assert proxy.asked == {("socks5", "localhost"), ("socks5", "api.localhost")}
