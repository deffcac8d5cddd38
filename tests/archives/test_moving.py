"""Addresses whose commit, or whose bytes, can change between two requests."""

import subprocess

import pytest

from tests.support.tools import need, shim
from tests.support.unpack import files_of

RESUMERS = {"curl": ("-fsS", "-C", "-", "-o"), "wget": ("-q", "--no-config", "-c", "-O")}


def resume(program, url, file):
    """Tells whether the program claimed success."""
    command = [need(program), *RESUMERS[program], file, url]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("program", RESUMERS)
@pytest.mark.parametrize(
    "path", ["-/archive/main.tar", "-/archive/v1/up-v1.tar", "archive/HEAD.tar", "-/raw/main/z"]
)
def test_a_resumed_download_never_mixes_two_commits(
    shared, server, publish, upstream, tmp_path, program, path
):
    upstream.set("refs/tags/v1", upstream.commit(files={"a": "1" * 9000, "z": "1" * 9000}))
    name, file = publish(upstream), tmp_path / "download"
    url = f"{server.url}/{name}/{path}"
    old = server.fetch(url).content
    file.write_bytes(old[:8000])
    if "HEAD" not in path:
        assert resume(program, url, file)
        assert file.read_bytes() == old

    upstream.set("refs/tags/v1", upstream.commit(files={"a": "2" * 9000, "z": "2" * 9000}))
    shared.run("sync", name)
    file.write_bytes(old[:8000])
    assert not resume(program, url, file)
    assert file.read_bytes() == old[:8000]
    assert "cannot be resumed" in server.fetch(url, 412, headers={"Range": "bytes=8000-"}).text

    new = server.fetch(url, headers={"Accept-Encoding": "identity"})
    for headers in (
        {"Range": "bytes=8000-", "If-Range": new.headers["ETag"]},
        {"Range": "bytes=8000-99999"},
    ):
        assert server.fetch(url, 206, headers=headers).content == new.content[8000:]


def test_what_has_not_moved_still_resumes(shared, server, publish, upstream):
    commit = upstream.commit()
    upstream.git("tag", "v1")
    name = publish(upstream)
    upstream.commit()
    shared.run("sync", name)
    for url in (f"/{name}/archive/v1.tar", f"/{name}/archive/{commit[:9]}.tar"):
        rest = server.fetch(url, 206, headers={"Range": "bytes=100-"}).content
        assert rest == server.fetch(url).content[100:]


def test_a_browser_asks_again_for_a_name_that_can_move(server, publish, upstream):
    commit = upstream.commit()
    upstream.git("tag", "v1")
    name = publish(upstream)
    policies = {
        ref: server.fetch(f"/{name}/-/archive/{ref}.zip").headers["Cache-Control"]
        for ref in ("main", "HEAD", "v1", "v1~1", commit)
    }
    assert policies.pop(commit) == "public, max-age=3600"
    assert set(policies.values()) == {"public, no-cache"}


@pytest.mark.parametrize("ref", ["main", "v1"])
def test_no_address_is_called_immutable_if_its_files_could_differ(server, publish, upstream, ref):
    upstream.git("tag", "plain")
    upstream.commit(files={".gitattributes": "v export-subst\n", "v": "$Format:%D$"})
    upstream.git("tag", "v1")
    name = publish(upstream)
    for method in ("HEAD", "GET", "HEAD"):
        assert "Link" not in server.request(method, f"/{name}/archive/{ref}.tar.gz").headers
        assert "immutable" in server.request(method, f"/{name}/archive/plain.zip").headers["Link"]


@pytest.fixture
def old_git(tmp_path):
    """Git before 2.35 leaves these placeholders as they are. The text has the same length."""
    script = """case "$*" in archive*)
      "$REAL" "$@" | LC_ALL=C sed 's/<v1\\.0>/<%(de>/'; exit
    esac
    exec "$REAL" "$@" """
    return shim(tmp_path / "bin", "git", script)


def test_an_archive_that_git_is_too_old_for_is_not_final(forge, upstream, old_git):
    attributes = {".gitattributes": "v export-subst\n"}
    upstream.set("refs/tags/v0", upstream.commit(files={**attributes, "v": "$Format:%h$"}))
    upstream.set("refs/tags/v1.0", upstream.commit(files={"v": "<$Format:%(describe:tags=true)$>"}))
    forge.run("add", upstream)
    url = "/up/archive/v1.0.tar"
    with forge.serve(PATH=old_git) as server:
        assert files_of(server.fetch(url).content)["v"][1].startswith(b"<%(de")
        assert list(forge.data.glob("files/*/*")) == []
        server.fetch("/up/-/archive/v1.0/up-v1.0.tar")
        assert "Do not pin this checksum" in server.page("/up/-/tags/v1.0").text
        server.fetch("/up/archive/v0.tar")
        assert len(list(forge.data.glob("files/*/*"))) == 1
    assert "install git 2.35" in server.log.read_text()
    report = forge.attempt("doctor", PATH=old_git)
    assert report.exit_code == 1
    assert "FAIL  archives (export-subst): this git leaves %(describe:tags)" in report.stdout

    with forge.serve() as server:
        assert files_of(server.fetch(url).content)["v"] == ("file", b"<v1.0>")
    assert len(list(forge.data.glob("files/*/*"))) == 2
    forge.run("doctor")
