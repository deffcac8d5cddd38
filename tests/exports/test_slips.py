"""An operator's slips, and states of the two sites that only some weeks bring."""

import gzip
import shutil
import time

import pytest

from forge.backup.exports import manifest
from forge.base.content import Content
from forge.base.errors import BuildError
from tests.exports.conftest import sha256
from tests.support.github_api import GitHubApi
from tests.support.repos import Repo
from tests.support.submodules import point
from tests.support.tools import run


def test_a_site_refuses_its_own_export(outside, export, upstream):
    outside.run("add", upstream)
    assert "would stop syncing" in outside.fail("import", export())
    assert outside.mirrors()["up"]["imported_at"] is None


def test_a_packed_export_and_a_cut_list_of_checksums_are_named(outside, inside, export, upstream):
    outside.run("add", upstream)
    inside.run("import", first := export())
    upstream.commit()
    outside.run("sync")
    second = export("--since", first)
    assert "unpack it" in inside.fail("import", shutil.make_archive(second, "zip", second))
    lines = (second / "SHA256SUMS").read_text().splitlines(keepends=True)
    (second / "SHA256SUMS").write_text("".join(lines[:-1]))
    assert "SHA256SUMS does not list rows/" in inside.fail("import", second)


def test_a_pin_made_inside_outlasts_all_that_happens_to_the_one_outside(
    outside, inside, export, upstream
):
    def move_tag(content):
        upstream.set("refs/tags/v1", upstream.commit(files={"f": content}))
        outside.run("sync")

    url = "https://github.com/acme/up/raw/v1/f"
    outside.run("add", upstream, "--name", "acme/up")
    move_tag("ours")
    inside.run("import", export())
    inside.run("pin", url, sha256(b"ours"))
    inside.sql("UPDATE pins SET pinned_at = 1")
    for content in ("ours", "theirs", "theirs again"):
        move_tag(content)
        outside.run("pin", url, sha256(content.encode()))
        inside.run("import", export())
        outside.run("unpin", url)
    inside.run("import", export())
    assert inside.sql("SELECT sha256 FROM pins") == [(sha256(b"ours"),)]
    assert [path.name for path in inside.data.glob("files/??/*")] == [sha256(b"ours")]


def test_a_name_that_a_rename_has_freed_goes_to_a_new_mirror(
    outside, inside, export, upstream, tmp_path
):
    outside.run("add", upstream, "--name", "a")
    inside.run("import", export())
    moved = shutil.copytree(upstream.path, tmp_path / "moved.git")
    outside.run("edit", "a", "--name", "z", "--no-alias", "a", "--upstream", moved)
    (other := Repo(tmp_path / "other.git")).commit()
    outside.run("add", other, "--name", "a")
    inside.run("import", export())
    upstreams = {name: each["upstream"] for name, each in inside.mirrors().items()}
    assert upstreams == {"a": str(other), "z": str(moved)}


@pytest.mark.parametrize(("giver", "taker"), ["ab", "ba"])
def test_names_may_pass_from_one_mirror_to_another(outside, inside, export, upstream, giver, taker):
    outside.run("add", upstream, "--name", giver, "--alias", "alias", "--alias", "name")
    outside.run("add", upstream, "--name", taker)
    inside.run("import", first := export())
    outside.run("edit", giver, "--no-alias", "alias")
    outside.run("edit", taker, "--alias", "alias")
    assert inside.attempt("import", second := export("--since", first)).stderr == ""
    outside.run("edit", giver, "--no-alias", "name", "--name", "z")
    outside.run("edit", taker, "--name", "name")
    assert inside.attempt("import", export("--since", second)).stderr == ""
    aliases = {name: set(each["aliases"]) for name, each in inside.mirrors().items()}
    assert aliases == {"z": {giver}, "name": {"alias", taker}}


def test_aliases_that_change_places_end_in_a_warning(outside, inside, export, upstream):
    for name in "ab":
        outside.run("add", upstream, "--name", name, "--alias", f"of-{name}")
    inside.run("import", export())
    outside.run("edit", "a", "--no-alias", "of-a")
    outside.run("edit", "b", "--no-alias", "of-b", "--alias", "of-a")
    outside.run("edit", "a", "--alias", "of-b")
    assert "b: warning: its alias of-a is left out" in inside.attempt("import", export()).stderr
    assert inside.mirrors()["a"]["aliases"] == ["of-b"]


def test_a_clock_that_was_once_ahead_blocks_no_later_export(
    outside, inside, export, upstream, monkeypatch
):
    def export_a_commit(*since):
        upstream.commit()
        outside.run("sync")
        return export(*since)

    outside.run("add", upstream)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 2**32 * 10**9)
        inside.run("import", export())
    inside.run("import", latest := export_a_commit())
    shutil.rmtree(outside.data / "locks")  # as in a restored backup
    assert "in the future here" in inside.fail("import", export_a_commit())
    inside.run("import", export_a_commit("--since", latest))
    assert inside.served_refs("up") == outside.served_refs("up")


def test_comments_that_pack_too_well_do_not_block_a_mirror(
    outside, inside, export, upstream, monkeypatch
):
    monkeypatch.setattr(manifest, "_ALWAYS_UNPACKED_BYTES", 1000)
    with GitHubApi(upstream) as api:
        api.open(1).comment("a" * 1_000_000)
        outside.run("add", upstream, *api.options)
    inside.run("import", folder := export())
    [rows] = folder.glob("rows/*")
    assert run("gzip", "-dc", rows) == gzip.decompress(rows.read_bytes())
    assert inside.sql("SELECT comment_count FROM pulls") == [(1,)]


def test_a_filter_that_is_not_utf8_crosses(outside, inside, export, upstream):
    outside.run("add", upstream, "--branches", "!caf\udce9")
    inside.run("import", export())
    assert inside.mirrors()["up"]["branch_filter"] == ["!caf\udce9"]


def test_an_archive_that_fails_halfway_leaves_a_sound_export(
    outside, inside, upstream, tmp_path, monkeypatch
):
    def pieces(_content):
        yield b"the start"
        raise BuildError("the cache is damaged")

    upstream.set("refs/tags/v1", upstream.commit())
    outside.run("add", upstream)
    with outside.serve() as site:
        site.fetch("/up/archive/v1.tar.gz")
    with monkeypatch.context() as patch:
        patch.setattr(Content, "pieces", pieces)
        said = outside.attempt("export", tmp_path / "out", "--archives").stderr
    assert "up-1.tar.gz is not carried" in said
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=tmp_path / "out")
    inside.run("import", tmp_path / "out")


def test_an_archive_whose_submodule_did_not_come_is_named(outside, inside, export, host):
    commit = host.project("acme/lib").git("rev-parse", "v1")
    app = host.project("acme/app")
    app.set("refs/tags/v2", point(app, {"lib": ("../lib", commit)}))
    for name in ("acme/app", "acme/lib"):
        outside.run("add", f"{host.url}/{name}")
    with outside.serve() as site:
        content = site.fetch("/acme/app/archive/v2.tar?submodules=1").content
    said = inside.attempt("import", export("acme/app")).stderr
    assert f"{sha256(content)} cannot be made here: this archive would be incomplete" in said
    inside.run("remove", "acme/app")
    assert inside.attempt("import", export()).stderr == ""
