"""A site on which most things that can go wrong have, for the status page."""

import shutil

from tests.support.hosts import http_host
from tests.support.lfs_host import TRACK_BIN, lfs_host, pointer_text
from tests.support.owner_hosts import OwnerHost
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import Repo
from tests.support.whole import make_gaps

MISSED = (
    *["/github.com/madler/zlib/archive/v1.3.tar.gz"] * 3,
    "/github.com/madler/zlib/archive/v1.2.zip",
    "/lib/tagged/releases/download/v1/tagged.tar.gz",
    "/lib/tagged/archive/%3Cb%3Ev9.zip",
)
OLD_ASSET, NEW_ASSET, LFS_OBJECT = b"a" * 300_000, b"b" * 500_000, b"c" * 70_000


def make_troubles(forge, folder):
    """Gives a token that opens all mirrors."""
    _fail_a_sync_and_move_tags(forge, folder)
    _replace_and_lose_assets(forge, folder)
    with lfs_host(folder / "lfs") as host:
        files = {"held.bin": host.add("lib/models", LFS_OBJECT), "lost.bin": pointer_text(b"lost")}
        host.repo("lib/models").commit(files={".gitattributes": TRACK_BIN, **files})
        forge.attempt("add", f"{host.url}/lib/models.git", "--lfs")
        forge.run("add", make_gaps(host), "--submodules")
    with http_host(folder / "owner", kind=OwnerHost) as host:
        host.create("acme/stays")
        host.create("acme/goes")
        forge.run("add", *host.options)
        del host.listed["acme/goes"]
        host.list_only("acme/broken")
        forge.sql("UPDATE owners SET due_at = 0")
        assert "cannot follow acme/broken" in forge.fail("sync", "--due")
    forge.sql("UPDATE mirrors SET next_sync_at = next_sync_at - 90000 WHERE name = 'acme/stays'")
    with forge.serve() as server:  # which writes its misses as it stops
        for address in MISSED:
            server.fetch(address, 404)
    return forge.run("token", "create", "operator", "--all").strip()


def _fail_a_sync_and_move_tags(forge, folder):
    lost, tagged = Repo(folder / "lost.git"), Repo(folder / "tagged.git")
    lost.commit()
    forge.run("add", lost, "--name", "corp/secret", "--private")
    shutil.rmtree(lost.path)
    forge.fail("sync", "corp/secret")
    tagged.set_many(dict.fromkeys(("refs/tags/v1", "refs/tags/<b>v2"), tagged.commit()))
    forge.run("add", tagged, "--name", "lib/tagged")
    tagged.set("refs/tags/v1", tagged.commit())
    tagged.delete("refs/tags/<b>v2")
    forge.run("sync", "lib/tagged")


def _replace_and_lose_assets(forge, folder):
    repo = Repo(folder / "released.git")
    repo.set("refs/tags/v1", repo.commit())
    with GitHubReleases() as host:
        host.release("v1", {"tool.tar.gz": OLD_ASSET})
        forge.run("add", repo, "--name", "lib/released", *host.options, "--assets", "*")
        host.upload("v1", "tool.tar.gz", NEW_ASSET)
        del host.files[f"/signed/{host.upload('v1', 'lost.zip', b'lost')['id']}"]
        forge.attempt("sync", "lib/released")
