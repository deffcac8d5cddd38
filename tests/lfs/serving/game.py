"""The repository `team/game`, and the real git-lfs as its client."""

import base64
import os
import random
import subprocess

from tests.support.lfs_host import oid_of, pointer_text
from tests.support.tools import need

MODEL = b"\0" + random.Random(1).randbytes(2 * 2**20)
OLD_MODEL = b"\0" + random.Random(2).randbytes(2 * 2**20)  # in main's parent, so not fetched ahead
LOST = b"The upstream never had this.\n"  # on the branch `lost`
LOGO = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
FILES = {
    "model.big": MODEL,
    "logo.png": LOGO,
    "train.py": b"def train():\n    return 1\n",
    "page.html": b"<script>alert(1)</script>\n",
    "icon.svg": b'<svg xmlns="http://www.w3.org/2000/svg"/>\n',
    "docs/README.md": b"# Guide\n\n![logo](../logo.png) ![lost](lost.png)\n",
}


def make_game(host):
    repo, kinds = host.repo("team/game"), ("big", "png", "py", "html", "svg", "md")
    attributes = "".join(f"*.{kind} filter=lfs -text\n" for kind in kinds)
    old = {"model.big": host.add("team/game", OLD_MODEL), "logo.png": host.add("team/game", b"\0")}
    repo.commit(files={".gitattributes": attributes, "plain.txt": "plain\n", **old})
    repo.commit(files={path: host.add("team/game", content) for path, content in FILES.items()})
    repo.commit("lost", {"docs/lost.png": pointer_text(LOST)})
    return repo


def batch(server, mirror, *contents, **options):
    objects = [{"oid": oid_of(each), "size": len(each)} for each in contents]
    body = {"operation": "download", "objects": objects}
    return server.post(f"/{mirror}.git/info/lfs/objects/batch", json=body, **options)


class GitLfs:
    """A user with an empty home, who has installed git-lfs."""

    def __init__(self, home):
        need("git-lfs")
        self.work = home / "work"
        self.work.mkdir(parents=True)
        self.env = {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
        }
        self.git("lfs", "install", "--skip-repo")

    def attempt(self, *arguments, **env):
        options = {"cwd": self.work, "env": self.env | env, "timeout": 60, "text": True}
        return subprocess.run(["git", *arguments], capture_output=True, check=False, **options)

    def git(self, *arguments, **env):
        done = self.attempt(*arguments, **env)
        assert done.returncode == 0, done.stderr

    def fail(self, *arguments, **env):
        done = self.attempt(*arguments, **env)
        assert done.returncode != 0
        return done.stdout + done.stderr

    def set(self, name, value):
        self.git("config", "--global", name, value)

    def clone(self, url):
        self.git("clone", "-q", url, ".")
        assert {path: (self.work / path).read_bytes() for path in FILES} == FILES
