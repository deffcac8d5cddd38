import os
import pty
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from forge.cli.main import forge as forge_command
from forge.config.settings import Settings
from forge.db.tables import metadata
from forge.store.folder import open_store
from tests.support.lfs_host import TRACK_BIN, lfs_host
from tests.support.submodules import point
from tests.support.unpack import files_of


def test_cron_hears_nothing_and_a_terminal_sees_progress(forge, upstream):
    forge.run("add", upstream)
    upstream.commit()
    options = {"env": os.environ | forge.env, "check": True}
    quiet = subprocess.run(forge.command("sync"), capture_output=True, **options)
    assert quiet.stdout + quiet.stderr == b""

    upstream.commit()
    reader, terminal = pty.openpty()
    subprocess.run(forge.command("sync"), stdout=terminal, stderr=terminal, **options)
    shown = os.read(reader, 2**16).decode()
    os.close(reader), os.close(terminal)
    assert "up: Fetching" in shown
    assert shown.endswith("up: 1 advanced\r\n")


def test_serve_adds_only_what_it_lacks(forge, upstream, tmp_path):
    with forge.serve(upstream) as server:
        assert server.names("/up/-/branches") == ["main"]
    upstream.path.rename(tmp_path / "away")
    with forge.serve(f"file://{upstream}/", tmp_path / "typo", anew=True) as server:
        assert server.names("/up/-/branches") == ["main"]
    assert server.log.read_text().count("cannot add") == 1
    assert server.process.returncode == 0


def test_serve_can_add_the_whole_source(forge, tmp_path):
    with lfs_host(tmp_path / "host") as host:
        whole = {".gitattributes": TRACK_BIN, "a.bin": host.add("o/lib", b"content")}
        point(host.repo("o/app"), {"lib": ("../lib.git", host.repo("o/lib").commit(files=whole))})
        with forge.serve(f"{host.url}/o/app", "--submodules", "--lfs") as server:
            archive = server.fetch("/o/app/-/archive/main/a.tar?submodules=1").content
    assert files_of(archive)["lib/a.bin"] == ("file", b"content")
    assert "need an UPSTREAM" in forge.attempt("serve", "--lfs").stderr


def test_a_port_in_use_is_named(forge):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run(
            forge.command("serve", "--port", port), capture_output=True, text=True
        )
    assert done.returncode == 1
    assert done.stderr.startswith(
        f"forge: cannot listen on 127.0.0.1:{port}: Address already in use"
    )


def test_commands_that_start_together_share_one_new_folder(forge):
    started = [forge.spawn("list", stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in started] == [0] * 4


def test_the_migrations_give_the_schema_that_the_code_uses(tmp_path):
    with open_store(Settings(tmp_path)) as store, store.db.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.sqlite
def test_a_newer_or_damaged_database_is_refused_untouched(forge):
    forge.run("list")
    forge.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "written by a newer forge" in forge.fail("list")
    (forge.data / "forge.db").write_bytes(b"not a database" * 100)
    assert "file is not a database" in forge.fail("list")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE branches SET ahead = 7",
        "UPDATE tags SET subject = 'wrong'",
        "UPDATE mirrors SET branch_count = 0",
        "DELETE FROM branches",
    ],
)
def test_doctor_finds_a_wrong_index_and_rebuilds_it_offline(forge, upstream, tmp_path, damage):
    upstream.commit("topic")
    upstream.git("tag", "v1")
    forge.run("add", upstream)
    upstream.path.rename(tmp_path / "away")
    tables = ("branches ORDER BY name", "tags")
    before = [forge.sql(f"SELECT * FROM {table}") for table in tables]
    forge.sql(damage)
    result = forge.attempt("doctor")
    assert result.exit_code == 1
    assert "FAIL  up:" in result.stdout
    assert "ok    up" in forge.attempt("doctor", "--rebuild-index").stdout
    assert [forge.sql(f"SELECT * FROM {table}") for table in tables] == before


def test_doctor_passes_the_awkward_upstream_but_not_a_ref_made_by_hand(forge, odd):
    forge.run("add", odd)
    assert "ok    odd" in forge.attempt("doctor").stdout
    forge.repository("odd").set("refs/heads/by-hand", "main")
    assert "such as refs/heads/by-hand" in forge.attempt("doctor").stdout


def test_lost_kept_tips_can_be_given_up(forge, upstream):
    forge.run("add", upstream)
    upstream.commit(parents=[])
    forge.run("sync")
    shutil.rmtree(forge.repository("up").path)
    forge.run("sync")
    assert "kept tips are missing" in forge.attempt("doctor").stdout
    assert "ok    up" in forge.attempt("doctor", "--rebuild-index").stdout


def test_a_token_can_be_revoked_while_the_settings_are_broken(forge):
    forge.run("token", "create", "leaked", "--all")
    forge.configure('port = "oops')
    assert forge.run("token", "revoke", "leaked") == "Revoked leaked\n"


def test_doctor_finds_missing_objects_and_a_sync_fetches_them(forge, upstream):
    forge.run("add", upstream)
    for pack in forge.repository("up").path.glob("objects/pack/*"):
        pack.unlink()
    assert "FAIL  up: tips are missing from repos/1.git" in forge.attempt("doctor").stdout
    forge.run("sync")
    assert "ok    up" in forge.attempt("doctor").stdout


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    commands = dict(forge_command.commands)
    commands |= {f"token {name}": each for name, each in commands["token"].commands.items()}
    for name, command in commands.items():
        assert command.help
        assert f"forge {name}" in manual
        shown = [each for each in command.params if not getattr(each, "hidden", False)]
        for flag in (flag for each in shown for flag in each.opts + each.secondary_opts):
            assert flag in manual or not flag.startswith("--"), flag
