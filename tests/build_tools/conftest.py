"""A site as docs/build-tools.md describes it, whose upstream is gone and which is all there is.

A tool's only way out is a proxy on loopback, which leads to that site or nowhere.
"""

import gzip
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.build_tools.manual import GITHUB_HOSTS, HOST, snippet
from tests.support.effort import LONG
from tests.support.hosts import free_port, nginx
from tests.support.packages import DEMO_PACKAGE
from tests.support.proxies import Proxy
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import Repo
from tests.support.site import Forge
from tests.support.tools import run

collect_ignore = [] if LONG else ["test_bazel.py"]  # Bazel takes 20 seconds to unpack and start

_TRUST = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE", "PIP_CERT")


def go_module(path):
    return {"go.mod": f"module {path}\ngo 1.19\n", "tags/a.go": "package tags\n"}


def _publish(forge, folder):
    """Returns the files that GitHub would give, made without forge."""
    repo = Repo(folder / "demo.git")
    repo.commit(files=DEMO_PACKAGE | go_module("github.com/acme/demo"))
    repo.git("tag", "v1.0.0")
    tar = repo.output("archive", "--prefix=demo-1.0.0/", "v1.0.0")
    archive, asset = run("gzip", "-cn", input=tar), gzip.compress(tar, 1)
    with GitHubReleases() as host:
        host.release("v1.0.0", {"demo.tar.gz": asset})
        forge.run("add", repo, "--name", "acme/demo", *host.options, "--assets", "*")
    forge.run("add", repo, "--name", "corp/demo", "--private")
    for name, privacy in (
        ("pub/a/Lib", "--public"),
        ("corp/lib", "--private"),
        ("corp/a/lib", "--private"),
    ):
        module = Repo(folder / f"{name}.git")
        module.set("refs/tags/v1.0.0", module.commit(files=go_module(f"{HOST}/{name}")))
        forge.run("add", module, "--name", name, privacy)
    shutil.rmtree(folder)
    return {
        "archive/refs/tags/v1.0.0.tar.gz": archive,
        "releases/download/v1.0.0/demo.tar.gz": asset,
    }


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    forge = Forge(folder / "data")
    files = _publish(forge, folder / "upstreams")
    token = forge.run("token", "create", "builder", "--all").strip()
    with forge.serve(FORGE_PUBLIC_URL=f"https://{HOST}") as server:
        own = f"location / {{ proxy_pass {server.url}; proxy_http_version 1.1; }}"
        as_github = snippet("Tools that take no rule").replace("http://127.0.0.1:8080", server.url)
        with nginx(folder, port, own, as_github, names=(HOST, *GITHUB_HOSTS)) as certificate:
            yield SimpleNamespace(port=port, certificate=certificate, files=files, token=token)


class Machine:
    """A build machine: an empty home, a folder to work in, and the proxy."""

    def __init__(self, folder, site, proxy):
        self.home, self.work, self.proxy = folder / "home", folder / "work", proxy
        self.home.mkdir()
        self.work.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            **dict.fromkeys(("http_proxy", "https_proxy"), f"http://{proxy.address}"),
            **dict.fromkeys(_TRUST, str(site.certificate)),
        }

    def run(self, *command):
        return run(*command, cwd=self.work, env=self.env).decode()

    def fail(self, *command):
        options = {"cwd": self.work, "env": self.env, "timeout": 300, "text": True}
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode != 0
        return done.stdout + done.stderr


@pytest.fixture
def machine(site, tmp_path):
    with Proxy() as proxy:
        proxy.routes[HOST, 443] = site.port
        yield Machine(tmp_path, site, proxy)
