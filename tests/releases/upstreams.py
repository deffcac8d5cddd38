"""The upstreams of the recorded data folders.

A folder stores its upstreams' addresses, so these must be the same on every machine. They have
names under .test, and forge reaches them through a proxy on loopback.
"""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx

from tests.support.github_api import GitHubApi
from tests.support.hosts import http_host
from tests.support.repos import LINK, PROGRAM, Repo

PASSWORD = "password-of-the-upstream"
LIB = "http://git.test/lib.git"
SECRET = f"http://robot:{PASSWORD}@private.test/secret.git"
DECLARED = "http://private.test/secret.git"
API = "http://api.test/api/v3/repos/acme/widgets"


def create(folder):
    folder.mkdir()
    lib, secret = Repo(folder / "lib.git"), Repo(folder / "secret.git")
    files = {
        "README.md": "# Lib\n",
        "src/说明.txt": "line\n" * 500,
        "build": (PROGRAM, "#!/bin/sh\n"),
        "link": (LINK, "README.md"),
    }
    lib.commit(files=files, message="Start")
    lib.git("tag", "--annotate", "--message", "First release", "v1.0")
    # The text of %D depends on the other refs, so this tag's archives must be kept.
    lib.commit(files={".gitattributes": "V export-subst\n", "V": "$Format:%D$\n"})
    lib.git("tag", "v2.0")
    lib.git("tag", "moved")
    for branch in ("deleted", "rewritten", "feature/ünï", "ignored"):
        lib.commit(branch, {"V": None, "topic": branch})
    lib.set("refs/pull/1/head", lib.commit("proposed", {"README.md": "# Lib\n\nUsage\n"}))
    lib.set("refs/pull/2/head", "main")
    secret.commit(files={"key": "42\n"})
    secret.git("tag", "v1.0")


def lose_some_tips(folder):
    lib = Repo(folder / "lib.git")
    lib.delete("refs/heads/deleted")
    lib.rewrite("rewritten", {"topic": "another try"})
    lib.set("refs/tags/moved", lib.commit(files={"NEWS": "More\n"}, message="Go on"))


def _describe_pulls(api):
    proposed, merged = (api.repo.git("rev-parse", f"refs/pull/{n}/head") for n in (1, 2))
    pull = api.open(1, proposed, title="Describe the usage 用法", body="As promised")
    pull.add_label("docs")
    pull.comment("Thank you")
    pull.thread(pull.review("CHANGES_REQUESTED", "Nearly"), "README.md", 3, "Say more")
    api.open(2, merged, title="Stamp the version").merge(merged)


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        answer = self.server.client.request(
            self.command,
            f"{self.server.origins[url.hostname]}{url.path}?{url.query}",
            headers=self.headers.items(),
            content=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        self.send_response_only(answer.status_code)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.content)

    do_POST = do_GET


@contextlib.contextmanager
def serving(folder):
    """Yields the API, and the environment in which forge finds all three hosts."""
    with (
        http_host(folder) as public,
        http_host(folder) as private,
        GitHubApi(Repo(folder / "lib.git")) as api,
        httpx.Client(trust_env=False, timeout=60) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as proxy,
    ):
        private.password = PASSWORD
        _describe_pulls(api)
        proxy.client = client
        proxy.origins = {"git.test": public.url, "private.test": private.url, "api.test": api.url}
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        try:
            env = {"http_proxy": f"http://127.0.0.1:{proxy.server_port}", "no_proxy": "127.0.0.1"}
            yield SimpleNamespace(api=api, env=env)
        finally:
            proxy.shutdown()
