"""The bytes of a tag's or a commit's archive are a promise. These hashes never change."""

import base64
import hashlib
import os

import pytest

from forge.archives.selftest import examine_host
from tests.support.odd import FILES
from tests.support.repos import Repo
from tests.support.tools import need, run, shim
from tests.support.unpack import SUFFIXES, files_from_git, files_of

# Made without forge: `git archive --prefix=STEM/`, through `gzip -cn` or `bzip2 -9`, or as a zip
# under TZ=UTC (GitLab) or TZ=America/Los_Angeles (GitHub).
# The tag is from summer and the commit from winter.
COMMIT = "05c2f9f78b80af887b87fa7d50ff0729431db29a"
PINS = {
    "-/archive/v1.0/lib-v1.0.tar": (
        "fc03a0ef8286c9bed6f2a0da6b72ff7edfba3a50f67a14e04734b668dc57e9db"
    ),
    "-/archive/v1.0/lib-v1.0.tar.gz": (
        "4029623bb4b0820fade138319dfb6730bb18cb478ea4c52d9c45eb99f54e682b"
    ),
    "-/archive/v1.0/lib-v1.0.tar.bz2": (
        "2988387a237fdf8edb55c2618216f941c3c6d99a6e6c664c88c946c800dff92f"
    ),
    "-/archive/v1.0/lib-v1.0.zip": (
        "eb6fa171887ca09906140397ebe9b66f84c252ead673e12bec449f05b6e47fcf"
    ),
    "archive/v1.0.tar": ("8ddf8ae0833eb41cf4b2e9dc1e423e48c17b49156cebc1ad24f0fe08e846bf8b"),
    "archive/v1.0.tar.gz": ("b4cd6f16cc71bc31ba8036ff9bef6783395f429a425a3f7cfb46b0c7d15aad5e"),
    "archive/v1.0.tar.bz2": ("c25f99244380d1701cfa40319866ce59ebac5f3822a6bf03eb4f379a16cbd04d"),
    "archive/v1.0.zip": ("339142ffd2ea8d7dce581d01272976ea0a33032c2c362fb15b021c589adc24b3"),
    f"-/archive/{COMMIT}/x.tar.gz": (
        "3cd9e57aeb769c34778fbd2d8490ad94537adab576aee3fc74befbd69b74be2b"
    ),
    f"archive/{COMMIT[:8]}.tar.gz": (
        "3cd9e57aeb769c34778fbd2d8490ad94537adab576aee3fc74befbd69b74be2b"
    ),
    f"-/archive/{COMMIT}/x.zip": (
        "232417f0a828c326a79cd44e438fe5f88b404fc818b8d9c8078cfa954ee92460"
    ),
    f"archive/{COMMIT[:8]}.zip": (
        "3c764ede15e95beb04004874549c2580b83fd7d64ad8cde8df6179f078b81fe4"
    ),
    "tarball/v1.0": ("b5bbafe28ba31751959ffb09e9fc5030a7de1ca42c2614acb394137e2e2a4fc7"),
    "zipball/v1.0": ("23b5565972ce1c82e770a094d6bd132c5df0c314264bec4f81eef46e948918b0"),
    "-/archive/v1.0.tar.gz?path=docs": (
        "122896e3ca04b213b26fbc28566af05ab504c0e72f694a6159368e365546e6e0"
    ),
}


def make_pinned(path):
    repo = Repo(path)
    files = {name: content for name, content in FILES.items() if name != ".gitattributes"}
    repo.commit(files={**files, ".gitattributes": "/tests export-ignore\n*.bat text eol=crlf\n"})
    repo.git("tag", "-a", "-m", "Release", "v1.0")
    repo.commit(files={"f": "winter\n"}, at=1704110400)
    return repo


@pytest.fixture
def pinned(forge, tmp_path):
    if mismatches := examine_host().mismatches:
        pytest.skip(f"this host cannot reproduce {', '.join(mismatches)}; see `forge doctor`")
    repo = make_pinned(tmp_path / "lib.git")
    forge.run("add", repo, "--name", "acme/lib")
    return repo


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def checksums(server):
    return {url: sha256(server.fetch(f"/acme/lib/{url}").content) for url in PINS}


def test_pins_hold_through_eviction_and_a_renamed_upstream(forge, pinned, tmp_path):
    with forge.serve(FORGE_CACHE_SIZE="0") as server:
        assert checksums(server) == PINS
        forge.run("edit", "acme/lib", "--upstream", pinned.path.rename(tmp_path / "renamed.git"))
        forge.run("sync")
        assert checksums(server) == PINS
        assert forge.cached() == []


def test_pins_hold_whatever_the_users_settings(forge, pinned, tmp_path):
    (tmp_path / "attributes").write_text("*.txt export-ignore\n")
    (tmp_path / ".gitconfig").write_text(
        f"[tar]\numask = 077\n[core]\nautocrlf = true\nattributesFile = {tmp_path}/attributes\n"
        "compression = 1\nbigFileThreshold = 1\n"
    )
    hostile = {
        "TZ": "JST-9",
        "LC_ALL": "tr_TR.ISO-8859-9",
        "GZIP": "-1",
        "TZDIR": "/nowhere",
        "HOME": str(tmp_path),
        "GIT_CONFIG_GLOBAL": str(tmp_path / ".gitconfig"),
        "GIT_CONFIG_PARAMETERS": "'tar.umask=077'",
        "PYTHONTZPATH": "",
    }
    with forge.serve(umask=0o077, **hostile) as server:
        assert checksums(server) == PINS


def test_the_digest_is_sent_in_three_ways(forge, pinned, tmp_path):
    url, expected = "/acme/lib/archive/v1.0.tar.gz", PINS["archive/v1.0.tar.gz"]
    with forge.serve() as server:
        line = server.fetch(f"{url}.sha256").content
        response = server.fetch(url, headers={"Range": "bytes=0-9"}, status=206)
        digest = base64.b64encode(bytes.fromhex(expected)).decode()
        assert response.headers["Repr-Digest"] == f"sha-256=:{digest}:"
        assert line.decode() == f"{expected}  lib-1.0.tar.gz\n"
        (tmp_path / "lib-1.0.tar.gz").write_bytes(server.fetch(url).content)
        run(need("sha256sum"), "-c", input=line, cwd=tmp_path)

        copied = "/acme/lib/-/archive/main/lib-main.zip?ref_type=heads"
        assert server.fetch(f"{copied}.sha256").text[:64] == sha256(server.fetch(copied).content)

        link = server.fetch("/acme/lib/archive/main.tar.gz").headers["Link"]
        immutable = f"{server.url}/acme/lib/-/archive/{COMMIT}/lib-{COMMIT}.tar.gz?rev={COMMIT}"
        assert link == f'<{immutable}>; rel="immutable"'
        assert files_of(server.fetch(immutable).content) == files_from_git(pinned, "main")


def test_a_host_without_gnu_gzip_serves_valid_archives_and_says_so(forge, pinned, tmp_path):
    url = "/acme/lib/archive/refs/tags/v1.0.tar.gz"
    with forge.serve() as server:
        first = server.fetch(url)
    assert forge.run("doctor").count("the same bytes as upstream's") == 5

    path = shim(tmp_path / "bin", "gzip", "echo FreeBSD gzip 20190107")
    with forge.serve(PATH=path) as server:
        second = server.fetch(url)
        page = server.page("/acme/lib/-/tags/v1.0").text
        assert server.fetch(f"{url}.sha256").text[:64] == sha256(second.content)
    assert files_of(second.content) == files_of(first.content)
    assert second.headers["ETag"] != first.headers["ETag"]
    assert "cannot reproduce the upstream's checksum" in page
    assert f"This checksum has changed. First served as: {sha256(first.content)}" in page
    assert "CHECKSUM CHANGED: lib-1.0.tar.gz" in server.log.read_text()
    with forge.spawn("doctor", env={"PATH": path}, stdout=-1) as doctor:
        report = doctor.stdout.read()
    assert doctor.returncode == 1
    assert "FAIL  archives (tar.gz): valid, but cannot match upstream; install GNU gzip" in report
    assert f"was first served with SHA-256 {sha256(first.content)}" in report


@pytest.mark.parametrize(("room", "commit_is_kept"), [("1GB", True), ("0", False)])
def test_archives_that_depend_on_refs_are_kept(forge, upstream, room, commit_is_kept):
    commit = upstream.commit(
        files={"sub/.gitattributes": "v export-subst\n", "sub/v": "$Format:%D$"}
    )
    upstream.git("tag", "v1")
    forge.run("add", upstream)
    urls = [f"/up/-/archive/v1/up-v1.{suffix}" for suffix in SUFFIXES]
    with forge.serve(FORGE_CACHE_SIZE="0", FORGE_KEPT_ARCHIVES_SIZE=room) as server:
        before = [server.fetch(url).content for url in urls]
        by_id = server.fetch(f"/up/archive/{commit}.zip").content
        assert files_of(before[0])["sub/v"] == ("file", b"HEAD -> main, tag: v1")
        upstream.commit()
        forge.run("sync")
        assert [server.fetch(url).content for url in urls] == before
        assert (server.fetch(f"/up/archive/{commit}.zip").content == by_id) == commit_is_kept
    assert ("CHECKSUM CHANGED" in server.log.read_text()) != commit_is_kept


def test_large_files_are_still_converted(server, publish, upstream):
    lines = os.urandom(50).hex().encode() + b"\n"
    upstream.commit(files={".gitattributes": "*.txt eol=crlf\n", "big.txt": lines * 100_000})
    files = files_of(server.fetch(f"/{publish(upstream)}/-/archive/main.tar").content)
    assert files["big.txt"][1].count(b"\r\n") == 100_000
