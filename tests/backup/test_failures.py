"""Nothing that is cut short or damaged passes for whole, and nothing is overwritten."""

import hashlib
import json
import resource
import shutil
import subprocess
import sys

import pytest

from tests.support.repos import Repo
from tests.support.site import Forge


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With a backup named `whole` beside it, and a file of 2 MiB."""
    folder = tmp_path_factory.mktemp("site")
    forge = Forge(folder / "data")
    (repo := Repo(folder / "up.git")).commit()
    forge.run("add", repo)
    (forge.data / "large").write_bytes(bytes(2**21))
    forge.run("backup", folder / "whole")
    return forge


@pytest.fixture
def whole(site, backup):
    return shutil.copytree(site.data.with_name("whole"), backup)


def names_in(folder):
    return {path.name for path in folder.glob("*")} - {"locks"}


def edit_manifest(backup, **changes):
    manifest = json.loads((backup / "manifest.json").read_text())
    (backup / "manifest.json").write_text(json.dumps(manifest | changes))


def relist(backup, edit):
    """Changes the list of files, and the manifest to agree."""
    sums = edit((backup / "SHA256SUMS").read_text()).encode()
    (backup / "SHA256SUMS").write_bytes(sums)
    edit_manifest(backup, sha256sums=hashlib.sha256(sums).hexdigest())


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


def from_a_newer_schema(backup):
    database = backup / "data/forge.db"
    old = hashlib.sha256(database.read_bytes()).hexdigest()
    Forge(database.parent).sql("UPDATE alembic_version SET version_num = '9999'")
    relist(
        backup, lambda sums: sums.replace(old, hashlib.sha256(database.read_bytes()).hexdigest())
    )


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda b: (b / "manifest.json").unlink(), "not a backup, or not a whole one"),
        (lambda b: cut(b / "manifest.json"), "manifest.json cannot be read"),
        (lambda b: (b / "SHA256SUMS").unlink(), "SHA256SUMS is missing"),
        (lambda b: cut(b / "SHA256SUMS"), "SHA256SUMS does not match"),
        (lambda b: cut(b / "data/forge.db"), "data/forge.db does not match its checksum"),
        (lambda b: cut(next(b.rglob("*.pack"))), ".pack does not match its checksum"),
        (lambda b: next(b.rglob("*.idx")).unlink(), ".idx is missing"),
        (lambda b: relist(b, lambda _: ""), "lists no forge.db"),
        (lambda b: (b / "manifest.json").write_text('{"forge_backup": 2}'), "by a newer forge"),
        (from_a_newer_schema, "by a newer forge"),
        (lambda b: edit_manifest(b, size=2**62), "has room for"),
    ],
)
def test_a_bad_backup_is_refused_and_leaves_the_folder_empty(whole, restored, damage, said):
    damage(whole)
    assert said in restored.fail("restore", whole)
    assert not names_in(restored.data)


@pytest.mark.parametrize("name", ["data/../out", "data/repos/../../out", "data/{}/out", "{}/out"])
def test_no_listed_name_leads_out_of_the_folder(whole, restored, tmp_path, name):
    (whole / "out").touch()
    line = f"{hashlib.sha256().hexdigest()}  {name.format(tmp_path)}\n"
    relist(whole, lambda sums: sums + line)
    assert "names no file inside data/" in restored.fail("restore", whole)
    assert not (tmp_path / "out").exists()


def test_nothing_is_overwritten_and_no_mistyped_folder_is_made(site, whole, restored, tmp_path):
    assert "exists; name a new folder" in site.fail("backup", whole)
    assert "inside the data folder" in site.fail("backup", site.data / "copy")
    assert "there is no folder" in site.fail("backup", tmp_path / "unmounted" / "today")
    assert "nothing to back up" in restored.fail("backup", tmp_path / "nothing")
    assert "is not empty: it has forge.db" in site.fail("restore", whole)
    assert "inside the backup" in Forge(whole / "new").fail("restore", whole)
    assert names_in(tmp_path) == {"backups"}
    restored.configure("port = 1")
    assert "it has forge.toml" in restored.fail("restore", whole)
    assert (restored.data / "forge.toml").read_text() == "port = 1"


def test_a_link_to_a_file_is_followed_and_one_to_a_folder_is_named(forge, backup, tmp_path):
    forge.run("list")
    (tmp_path / "elsewhere.toml").write_text("not even TOML")
    (forge.data / "forge.toml").symlink_to(tmp_path / "elsewhere.toml")
    (forge.data / "everything").symlink_to(tmp_path)
    assert "everything is left out" in forge.attempt("backup", backup).stderr
    assert (backup / "data/forge.toml").read_text() == "not even TOML"
    assert names_in(backup / "data") == {"forge.db", "forge.toml"}


def on_a_full_disk(forge, most_bytes, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    process = forge.spawn(*arguments, preexec_fn=limit, stderr=subprocess.PIPE)
    return process.communicate()[1], process.returncode


@pytest.mark.parametrize("most_bytes", [2**15, 2**20])  # in the database, and in a file
def test_a_full_disk_leaves_nothing(site, backup, restored, most_bytes):
    for forge, arguments, folder in (
        (site, ("backup", backup), backup.parent),
        (restored, ("restore", site.data.with_name("whole")), restored.data),
    ):
        said, status = on_a_full_disk(forge, most_bytes, *arguments)
        assert (status, said.count("\n"), names_in(folder)) == (1, 1, set()), said
        assert str(folder) in said


def killed_before(function, forge, *arguments):
    script = (
        "import os, sys, forge.cli.backup, forge.cli.main;"
        f"forge.backup.{function} = lambda *_: os.kill(os.getpid(), 9); forge.cli.main.main()"
    )
    command = [sys.executable, "-c", script, *forge.command(*arguments)[3:]]
    assert subprocess.run(command, check=False).returncode == -9


def test_a_killed_backup_is_no_backup_and_the_next_clears_it_away(site, backup, restored):
    killed_before("files.finish", site, "backup", backup)
    [draft] = filter(lambda path: path.is_dir(), backup.parent.iterdir())
    assert draft != backup
    assert "not a whole one" in restored.fail("restore", draft)
    site.run("backup", backup.with_name("tomorrow"))
    assert names_in(backup.parent) == {"tomorrow"}


def test_a_killed_restore_is_never_served_and_can_be_run_again(whole, restored):
    (restored.data / "lost+found").mkdir(parents=True)
    killed_before("files.finish", restored, "restore", whole)
    assert "is unfinished" in restored.fail("list")
    (restored.data / "notes").write_text("mine")
    assert "it has notes" in restored.fail("restore", whole)
    (restored.data / "notes").unlink()
    restored.run("restore", whole)
    restored.run("doctor", "up")
