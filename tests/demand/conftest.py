"""A host with git, Git LFS and plain files, and a site that mirrors its `acme` on demand."""

import contextlib
import os
import subprocess
import threading
from urllib.parse import parse_qsl

import pytest

from tests.support.hosts import http_host
from tests.support.lfs_host import LfsHost, _LfsHandler
from tests.support.rest import Request


class _Handler(_LfsHandler):
    def do_GET(self):
        host, path = self.server, self.path.partition("?")[0]
        host.requests.append(f"{self.command} {path}")
        host.may_answer.wait()
        if path in host.moved:
            return self.answer(302, {"Location": host.moved[path]})
        if path in host.files:
            host.file_logins.append(self.headers.get("Authorization"))
            return self.answer(200, {}, host.files[path])
        if host.api and path.startswith("/api/"):
            query = dict(parse_qsl(self.path.partition("?")[2]))
            content, status, headers = host.api.respond(
                Request("GET", path, query, None, None, None)
            )
            return self.answer(status, {name: str(v) for name, v in headers.items()}, content)
        return super().do_GET()

    do_POST = do_GET


class Host(LfsHost):
    api = None  # a stand-in that answers below /api/

    def __init__(self, root):
        super().__init__(root)
        self.RequestHandlerClass = _Handler
        self.name = self.url.removeprefix("http://")
        self.requests, self.files, self.moved, self.file_logins = [], {}, {}, []
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.packs = []
        self.before = lambda body: self.packs.append(body) if b"want " in body else None

    def project(self, name, files=None):
        """With one commit, which is the tag v1."""
        repo = self.repo(name)
        repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
        repo.set("refs/tags/v1", repo.commit(files=files or {"name": f"{self.name}/{name}"}))
        return repo


@contextlib.contextmanager
def running_host(folder):
    folder.mkdir()
    with http_host(folder, kind=Host) as host:
        try:
            yield host
        finally:
            host.may_answer.set()
            host.stop()


@pytest.fixture
def host(tmp_path):
    with running_host(tmp_path / "host") as host:
        yield host


@pytest.fixture
def other(tmp_path):
    with running_host(tmp_path / "other") as host:
        yield host


@pytest.fixture
def start(forge, host):
    """Starts the site, with further settings."""
    with contextlib.ExitStack() as stack:

        def start(*prefixes, sync=True, **settings):
            lines = [f"on_demand = {list(prefixes or [f'{host.url}/acme/'])}"]
            forge.configure("\n".join([*lines, *(f'{k} = "{v}"' for k, v in settings.items())]))
            return stack.enter_context(forge.serve(sync=sync))

        yield start


@pytest.fixture
def site(start):
    return start()


def try_git(*arguments, cwd):
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "http"}
    options = {"capture_output": True, "text": True, "timeout": 120, "cwd": cwd, "env": env}
    return subprocess.run(["git", *arguments], check=False, **options)


def stop(site):
    """So that it writes what it has noted."""
    site.process.terminate()
    site.process.wait()
