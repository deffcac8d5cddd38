"""An export that is damaged, or made by a stranger, is refused and leaves nothing."""

import gzip
import json
import os
import shutil

import pytest

from forge.db.admin.copy import TABLES
from forge.db.exports.kinds import KINDS
from forge.records.exports import Item
from tests.exports.conftest import files_of, reseal, rewrite, sha256
from tests.support.github_api import GitHubApi
from tests.support.repos import Repo
from tests.support.site import Forge

PINNED = "https://github.com/acme/up/raw/v1/f"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    outside, upstream = Forge(folder / "outside"), Repo(folder / "up.git")
    upstream.set("refs/tags/v1", upstream.commit(files={"f": "pinned"}))
    with GitHubApi(upstream) as api:
        api.open(1)
        outside.run("add", upstream, "--name", "acme/up", *api.options)
    outside.run("pin", PINNED, sha256(b"pinned"))
    outside.run("export", folder / "export")
    return folder / "export"


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def assert_refused(inside, folder, cause):
    assert cause in inside.fail("import", folder)
    assert inside.mirrors() == {}
    assert [*inside.data.glob("repos/*"), *inside.data.glob("files/*/*")] == []


def test_each_file_is_checked(inside, original, tmp_path):
    for number, name in enumerate(files_of(original)):
        for harm in ("flip", "cut", "lose"):
            path = shutil.copytree(original, tmp_path / f"{harm}{number}") / name
            content = bytearray(path.read_bytes())
            content[len(content) // 2] ^= 1
            path.write_bytes(content if harm == "flip" else content[: len(content) // 3])
            if harm == "lose":
                path.unlink()
            assert_refused(inside, tmp_path / f"{harm}{number}", "export")
    inside.run("import", original)


def test_git_checks_the_bundle(inside, copy):
    [bundle] = copy.glob("bundles/*")
    content = bytearray(bundle.read_bytes())
    content[-40] ^= 1
    bundle.write_bytes(content)
    reseal(copy)
    assert_refused(inside, copy, ".bundle: git failed")


def test_a_pack_that_lacks_a_tree(inside, copy, original):
    upstream, [bundle] = Repo(original.parent / "up.git"), copy.glob("bundles/*")
    commits = upstream.output("rev-list", "--all")
    bundle.write_bytes(
        b"# v2 git bundle\n\n" + upstream.output("pack-objects", "--stdout", stdin=commits)
    )
    reseal(copy)
    assert_refused(inside, copy, "git objects are missing")


@pytest.mark.parametrize("what", ["link", "linked folder", "pipe"])
def test_only_plain_files_are_read(inside, copy, tmp_path, what):
    [file] = copy.glob("files/*/*")
    moved = file.parent if what == "linked folder" else file
    moved.rename(tmp_path / "elsewhere")
    if what == "pipe":
        os.mkfifo(moved)
    else:
        moved.symlink_to(tmp_path / "elsewhere")
    assert_refused(inside, copy, "no plain file" if what == "pipe" else "is a link")


def first(items, kind):
    return next(item for item in items if item.kind == kind)


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("mirror", {"name": "../../etc"}, "cannot be a mirror's name"),
        ("mirror", {"archive_name": "a/../b"}, "cannot be a mirror's name"),
        ("mirror", {"upstream": "--upload-pack=x"}, "no address"),
        ("mirror", {"web_url": "javascript:alert(1)"}, "mirrors.web_url"),
        ("mirror", {"credential": "token_file:/etc/shadow"}, "other fields"),
        ("mirror", {"shallow": ["--all"]}, "mirrors.shallow"),
        ("mirror", {"private": 0}, "mirrors.private"),
        ("branch", {"name": f"x\n{'0' * 40} refs/heads/y"}, "no valid name"),
        ("branch", {"commit_id": "--output=/tmp/x"}, "branches.commit_id"),
        ("branch", {"commit_id": "1" * 40}, "commits are missing"),
        ("tag", {"moved_at": 2**62}, "tags.moved_at"),
        ("pin", {"sha256": "../../forge.db"}, "pins.sha256"),
        ("pin", {"content_type": "text/plain\r\nSet-Cookie: a"}, "pins.content_type"),
        ("pin", {"url": "https://example.org/"}, "a pin's address"),
        ("file", {"size": 7}, "its stated size"),
        ("file", {"holder": f"lfs:{'0' * 64}"}, "contradicts itself"),
        ("pull", {"ref": "refs/heads/main"}, "pulls.ref"),
        ("pull", {"created_at": 2**62}, "pulls.created_at"),
        ("pull", {"title": "\ud800"}, "pulls.title"),
        ("pull", {"labels": '[{"name": "x", "color": "red;x:y"}]'}, "pulls.labels"),
        ("pull", {"rewrites": '[["-x", "-y", 1]]'}, "pulls.rewrites"),
    ],
)
def test_a_value_that_forge_would_not_write(inside, copy, kind, fields, cause):
    rewrite(copy, lambda items: first(items, kind).row.update(fields))
    assert_refused(inside, copy, cause)


def test_a_link_inside_a_pull_request(inside, copy):
    def change(items):
        [texts] = first(items, "pull").parts["pull_texts"]
        texts["details"] = json.dumps(json.loads(texts["details"]) | {"url": "javascript:x"})

    rewrite(copy, change)
    assert_refused(inside, copy, "pull_texts.details")


@pytest.mark.parametrize("with_row", [True, False])
def test_a_hash_does_not_open_another_mirrors_file(inside, copy, tmp_path, with_row):
    secret = Repo(tmp_path / "secret.git")
    secret.set("refs/tags/v1", secret.commit(files={"f": "secret"}))
    inside.run("add", secret, "--name", "corp/secret", "--private")
    inside.run("pin", "https://github.com/corp/secret/raw/v1/f", sha256(b"secret"))

    def change(items):
        for kind in ("pin", "file") if with_row else ("pin",):
            first(items, kind).row["sha256"] = sha256(b"secret")

    rewrite(copy, change)
    assert "is missing" in inside.fail("import", copy)
    assert list(inside.mirrors()) == ["corp/secret"]
    inside.run("doctor")


def test_a_recorded_checksum_does_not_open_another_mirrors_file(outside, inside, export, upstream):
    upstream.set("refs/tags/v1", upstream.commit(files={"f": "secret"}))
    inside.run("add", upstream, "--name", "corp/secret", "--private")
    inside.run("pin", "https://github.com/corp/secret/raw/v1/f", sha256(b"secret"))
    outside.run("add", upstream)
    with outside.serve() as site:
        archive = site.fetch("/up/archive/v1.zip").content
    folder = export()
    rewrite(folder, lambda items: first(items, "checksum").row.update(sha256=sha256(b"secret")))
    inside.run("import", folder)
    with inside.serve() as site:
        assert [site.fetch("/up/archive/v1.zip").content for _ in range(2)] == [archive] * 2


@pytest.fixture
def local(inside, tmp_path):
    """A mirror of the site's own, which is at github.com/corp/app and is a GitLab's project 7."""
    repo = Repo(tmp_path / "app.git")
    repo.set("refs/tags/v1", repo.commit(files={"f": "genuine"}))
    inside.run("add", repo, "--name", "corp/app")
    inside.sql("UPDATE mirrors SET upstream_id = 7 WHERE name = 'corp/app'")


@pytest.mark.parametrize(
    "name",
    [
        "github.com/corp/app",
        "github.com/corp/app/archive/refs",
        "codeload.github.com/corp/app",
        "api.github.com/repos/corp/app",
    ],
)
def test_no_name_takes_a_local_mirrors_address(inside, copy, local, name):
    rewrite(copy, lambda items: items[0].row.update(name=name))
    assert "an address of the local mirror corp/app" in inside.fail("import", copy)


@pytest.mark.parametrize(
    "path",
    [
        "/github.com/corp/app/raw/v1/f",
        "/gitlab.com/api/v4/projects/7/repository/files/f/raw?ref=v1",
    ],
)
def test_no_pin_takes_a_local_mirrors_address(inside, copy, local, path):
    rewrite(copy, lambda items: first(items, "pin").row.update(url=f"https:/{path}"))
    assert "may lead to the local mirror corp/app" in inside.attempt("import", copy).stderr
    with inside.serve() as site:
        assert site.fetch(path).text == "genuine"


def test_an_older_imported_mirror_cannot_move_to_a_local_ones_address(inside, copy, host):
    inside.run("import", copy)
    host.project("corp/app")
    inside.run("add", url := f"{host.url}/corp/app")
    rewrite(copy, lambda items: items.append(Item("place", {"key": "127.0.0.1/corp/app"}, {})))
    assert "127.0.0.1/corp/app is left out" in inside.attempt("import", copy).stderr
    rewrite(copy, lambda items: items[0].row.update(upstream=url))
    assert "that of the local mirror corp/app" in inside.fail("import", copy)


def test_rows_that_unpack_to_too_much(inside, copy):
    [rows] = copy.glob("rows/*")
    rows.write_bytes(gzip.compress(b" " * 2**27, 6))
    reseal(copy)
    assert_refused(inside, copy, "past the limits")


def test_an_item_twice(inside, copy):
    rewrite(copy, lambda items: items.append(Item(*first(items, "branch"))))
    assert_refused(inside, copy, "has a branch twice")


def test_what_is_no_export_of_a_known_format(inside, copy, upstream, tmp_path):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"forge_export": 2}))
    assert "upgrade forge" in inside.fail("import", copy)
    assert "is not an export" in inside.fail("import", tmp_path)
    inside.run("add", upstream)
    inside.run("backup", tmp_path / "backup")
    assert "forge restore" in inside.fail("import", tmp_path / "backup")
    assert "forge restore" in inside.fail("export", tmp_path / "x", "--since", tmp_path / "backup")
    assert "exists" in inside.fail("export", copy)
    assert "no mirror named" in inside.fail("export", tmp_path / "x", "typo")


def test_each_table_is_exported_or_left_out_on_purpose():
    worked_out_inside = {"lfs_pointers", "lfs_tips", "lfs_states", "bitmap_states", "receipts"}
    worked_out_inside |= {"submodule_layouts", "submodule_links", "submodule_states"}
    of_fetching = {"pull_states", "pull_refusals", "release_states", "asset_fetches", "lfs_fetches"}
    of_fetching |= {"lfs_jobs", "submodule_mirrors", "demands", "invitations", "api_budgets"}
    of_the_site = {"tokens", "token_mirrors", "misses", "owners", "owner_repositories"}
    exported = {table.name for kind in KINDS.values() for table in (kind.table, *kind.parts)}
    left_out = {table.name for table in TABLES} - exported
    assert left_out == worked_out_inside | of_fetching | of_the_site
