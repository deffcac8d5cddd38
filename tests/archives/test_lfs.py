"""GitLab-shaped archives hold the content of Git LFS files, and GitHub-shaped ones pointers."""

import hashlib
import os
import random

import pytest

from tests.support.lfs_host import TRACK_BIN, lfs_host, pointer_text
from tests.support.lowered import serve_lowered
from tests.support.repos import PROGRAM, linking
from tests.support.tools import need, run
from tests.support.unpack import SUFFIXES, files_from_git, files_of

CONTENTS = {
    "model.bin": random.Random(1).randbytes(2**21 + 5),
    'it\'s $(a) "name" é.bin': b"text\n" * 100,
    f"{'d' * 120}/{'n' * 120}.bin": b"x" * 512,
    "tests/ignored.bin": b"not in an archive",
}
TAG = "/o/game/-/archive/v1/game-v1"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def host(tmp_path):
    with lfs_host(tmp_path / "host") as host:
        files = {path: host.add("o/game", content) for path, content in CONTENTS.items()}
        files["model.bin"] = (PROGRAM, files["model.bin"])
        files |= {"plain.bin": "never a pointer", "sample.txt": pointer_text(b"untracked")}
        files[".gitattributes"] = f"{TRACK_BIN}/tests export-ignore\n"
        host.repo("o/game").set("refs/tags/v1", host.repo("o/game").commit(files=files))
        yield host


def with_git_lfs(repo, suffix):
    """As GitLab makes it: `git archive` with a smudge filter."""
    need("git-lfs")
    options = ("-c", "filter.lfs.process=git-lfs filter-process", "archive", "--prefix=game-v1/")
    archive = repo.output(*options, f"--format={suffix.partition('.')[0]}", "v1")
    through = {"tar.gz": ("gzip", "-cn"), "tar.bz2": (need("bzip2"), "-9")}.get(suffix)
    return run(*through, input=archive) if through else archive


def test_a_tag_has_the_bytes_of_git_with_git_lfs_and_a_branch_its_files(forge, host):
    repo = host.repo("o/game")
    forge.run("add", f"{host.url}/o/game.git", "--lfs")
    host.stop()
    pointers, whole = files_from_git(repo, "v1"), files_of(with_git_lfs(repo, "tar"))
    assert whole["model.bin"] == ("program", CONTENTS["model.bin"])
    with forge.serve() as server:
        for suffix in SUFFIXES:
            assert server.fetch(f"{TAG}.{suffix}").content == with_git_lfs(repo, suffix), suffix
            assert files_of(server.fetch(f"/o/game/-/archive/main.{suffix}").content) == whole
        api = "/api/v4/projects/o%2Fgame/repository/archive.zip"
        for address, files in {
            api: whole,
            f"{api}?include_lfs_blobs=false": pointers,
            f"{TAG}.zip?include_lfs_blobs=false": pointers,
            "/o/game/archive/v1.zip": pointers,
            "/o/game/archive/v1.zip?include_lfs_blobs=true": whole,
        }.items():
            answer = server.fetch(address)
            assert files_of(answer.content) == files, address
            assert files_of(server.fetch(answer.links["immutable"]["url"]).content) == files


def test_a_zip_with_a_file_too_large_for_git_has_the_same_files(forge, host):
    forge.run("add", f"{host.url}/o/game.git", "--lfs")
    with serve_lowered(
        forge, {"forge.archives.whole.build.LARGEST_LFS_FILE_FOR_GIT": 999}
    ) as server:
        content = server.fetch(f"{TAG}.zip").content
    from_git = with_git_lfs(host.repo("o/game"), "zip")
    assert content != from_git
    assert files_of(content) == files_of(from_git)


def test_turning_it_on_loses_no_earlier_bytes(forge, host):
    repo = host.repo("o/game")
    repo.set("refs/tags/v0", repo.commit("old", {".gitattributes": TRACK_BIN}, parents=[]))
    forge.run("add", f"{host.url}/o/game.git")
    with forge.serve() as server:
        before = {suffix: server.fetch(f"{TAG}.{suffix}").content for suffix in ("tar", "zip")}
        without_pointers = server.fetch("/o/game/-/archive/v0.zip")
        forge.run("pin", f"{host.url}{TAG}.zip", sha256(before["zip"]))
        forge.run("edit", "o/game", "--lfs")
        forge.run("sync")
        forge.delete_cache()

        assert server.fetch(f"{TAG}.zip").content == before["zip"]
        assert (
            server.fetch("/o/game/-/archive/v0.zip").headers["ETag"]
            == without_pointers.headers["ETag"]
        )
        page = server.page("/o/game/-/tags/v1?archive=gitlab-tar")
        [earlier] = page.select(f'a[href*="v1.tar?"][href$="sha256={sha256(before["tar"])}"]')
        assert server.fetch(earlier["href"]).content == before["tar"]
        server.fetch(f"{TAG}.tar", 412, headers={"Range": "bytes=100-"})
        after = server.fetch(f"{TAG}.tar").content
        assert after == with_git_lfs(repo, "tar")
        assert sha256(after) in server.fetch("/o/game/-/tags/v1?archive=gitlab-tar").text

        forge.run("edit", "o/game", "--no-lfs")
        forge.delete_cache()
        assert server.fetch(f"{TAG}.tar").content == before["tar"]
        assert server.fetch(f"{TAG}.tar?sha256={sha256(after)}").content == after


def test_an_older_object_is_fetched_and_a_lost_one_is_named(forge, host):
    repo = host.repo("o/game")
    old, lost = (repo.commit(files={"a.bin": host.add("o/game", each)}) for each in (b"1", b"2"))
    repo.commit(files={"a.bin": None})
    host.remove("o/game", b"2")
    host.remove("o/game", CONTENTS["tests/ignored.bin"])
    forge.run("add", f"{host.url}/o/game.git", "--lfs")
    with forge.serve(sync=True) as server:
        content = server.fetch(f"/o/game/-/archive/{old}.tar").content
        assert files_of(content)["a.bin"] == ("file", b"1")
        address = f"/o/game/-/archive/{lost}.tar"
        assert "Git LFS file “a.bin” is not here" in server.fetch(address, 404).text
        server.fetch(f"{address}?include_lfs_blobs=false")


def test_a_pointer_does_not_reach_another_mirrors_object(forge, host):
    forge.run("add", f"{host.url}/o/game.git", "--lfs", "--private")
    stolen = pointer_text(CONTENTS["model.bin"])
    host.repo("o/thief").commit(files={".gitattributes": TRACK_BIN, "a.bin": stolen})
    forge.run("add", f"{host.url}/o/thief.git", "--lfs")
    with forge.serve(sync=True) as server:
        for suffix in SUFFIXES:
            server.fetch(f"/o/thief/-/archive/main.{suffix}", 404)


def test_a_submodules_content_comes_only_if_its_mirror_has_it(forge, host):
    game = host.repo("o/game")
    host.repo("o/app").commit(files=linking(game=("../game.git", game.git("rev-parse", "v1"))))
    forge.run("add", f"{host.url}/o/game.git")
    forge.run("add", f"{host.url}/o/app.git", "--lfs")
    address = "/o/app/-/archive/main.zip?submodules=1"
    with forge.serve() as server:
        assert "submodule “game” has no Git LFS content" in server.fetch(address, 404).text
        pointers = files_of(server.fetch(f"{address}&include_lfs_blobs=false").content)
        assert pointers["game/model.bin"][1].decode() == pointer_text(CONTENTS["model.bin"])
        forge.run("edit", "o/game", "--lfs")
        forge.run("sync")
        files = files_of(server.fetch(address).content)
        assert files["game/model.bin"][1] == CONTENTS["model.bin"]


def test_a_damaged_object_is_never_packed(forge, host):
    forge.run("add", f"{host.url}/o/game.git", "--lfs")
    [kept] = forge.data.glob(f"files/*/{sha256(CONTENTS['model.bin'])}")
    with kept.open("r+b") as file:
        os.pwrite(file.fileno(), b"rot", 5)
    with forge.serve() as server:
        for suffix in SUFFIXES:
            server.fetch(f"{TAG}.{suffix}", 500)
