"""`forge pin` makes a patch or a raw file as its host once did, with no download."""

import hashlib
import json

from tests.support.file_host import file_host
from tests.support.repos import Repo

SOURCE = "class A:\n    def f(self):\n" + "        pass\n" * 4


def test_other_recipes_and_earlier_heads_are_tried(forge, tmp_path):
    repo = Repo(tmp_path / "o/up.git")
    base = repo.commit(files={"a.py": SOURCE, "f": "first\n"})
    first = repo.commit("topic", {"a.py": SOURCE + "one\n"})
    second = repo.commit("topic", {"f": "second\n"})
    repo.set("refs/pull/1/head", second)
    repo.set("refs/pull/2/head", second)
    repo.set("refs/tags/v/1", second)
    changed = repo.commit(files={"f": "changed\n"})

    def mails(head, *options):
        return repo.output("format-patch", "--stdout", *options, f"{base}..{head}")

    def on_github(patch):
        assert b"@@ class A:" in patch
        return patch.replace(b"@@ class A:", b"@@ def f(self):")

    wanted = {
        f"commit/{first}.patch": on_github(mails(first, "--no-signature", "--abbrev=11")),
        f"commit/{first}.diff?full_index=1": repo.output("diff", "--abbrev=9", base, first),
        f"commit/{first[:8]}.patch": mails(first, "--signature=GitLab", "--abbrev=10"),
        "pull/1.patch?full_index=1": on_github(mails(first, "--no-signature", "--full-index")),
        "pull/1.diff": on_github(repo.output("diff", "--abbrev=8", base, second)),
        "pull/2.diff": repo.output("diff", first, second),  # for a branch that ends at `first`
        "raw/main/f": b"first\n",
        "raw/v/1/f": b"second\n",
        "blob/topic/f?raw=true": b"second\n",
    }
    with file_host(tmp_path) as host:
        forge.run("add", f"{host.url}/o/up", "--pulls")
        repo.set("refs/pull/1/head", repo.commit("other", {"new": "1\n"}, parents=[changed]))
        repo.set("refs/tags/v/1", changed)
        repo.delete("refs/heads/topic")
        forge.run("sync")
        lines = [
            f"{host.url}/o/up/{path} {hashlib.sha512(content).hexdigest()}\n"
            for path, content in wanted.items()
        ]
        (tmp_path / "pins.txt").write_text("".join(lines))
        assert "Pinned 9 URLs: 9 made here" in forge.run("pin", tmp_path / "pins.txt")

    pins = json.loads(forge.run("pin", "--list", "--json"))
    commits = {pin["url"].partition("/o/up/")[2]: pin["commits"] for pin in pins}
    assert (commits["pull/1.diff"], commits["raw/v/1/f"]) == ([base, second], [second])
    with forge.serve() as server:
        assert {path: server.fetch(f"/o/up/{path}").content for path in wanted} == wanted
