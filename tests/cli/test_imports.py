"""A command imports only what it runs. Each test looks at the modules of a new Python."""

import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from forge.cli.main import forge as forge_command

_LIST_MODULES_AT_EXIT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from forge.cli.main import main
main()
"""
_FOR_SERVING = {"flask", "jinja2", "waitress", "babel", "pygments", "forge.web", "forge.markup"}
_FOR_SYNCING = {"pygit2", "httpx", "pycurl", "forge.mirror.sync", "forge.archives"}
_FOR_UPKEEP = {"alembic", "forge.backup", "forge.pins", "procrastinate"}


def imported_by(forge, *arguments):
    command = [sys.executable, "-c", _LIST_MODULES_AT_EXIT, "--data-dir", forge.data, *arguments]
    done = subprocess.run(command, env=os.environ | forge.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_no_command(forge, flag):
    modules = imported_by(forge, flag)
    assert {name for name in modules if name.startswith("forge.")} == {
        "forge.base",
        "forge.base.errors",
        "forge.cli",
        "forge.cli.commands",
        "forge.cli.data_dir",
        "forge.cli.main",
    }
    assert "sqlalchemy" not in modules


def test_cron_imports_what_syncs_only_when_a_sync_is_due(forge, upstream):
    forge.run("add", upstream)
    assert not imported_by(forge, "sync", "--due") & (_FOR_SERVING | _FOR_SYNCING | _FOR_UPKEEP)

    tip = upstream.commit()
    forge.sql("UPDATE mirrors SET next_sync_at = 0")
    modules = imported_by(forge, "sync", "--due")
    assert forge.served_refs("up") == {"refs/heads/main": tip}
    assert {"pygit2", "forge.mirror.sync"} <= modules
    assert not modules & (_FOR_SERVING | _FOR_UPKEEP)


@pytest.mark.parametrize("arguments", [["list"], ["token", "list"]])
def test_a_listing_imports_nothing_that_serves_or_syncs(forge, arguments):
    forge.run("list")  # creates the database, which takes Alembic
    assert not imported_by(forge, *arguments) & (_FOR_SERVING | _FOR_SYNCING | _FOR_UPKEEP)


def test_the_list_of_commands_says_what_their_own_help_says():
    loaded = click.Group(commands=list(forge_command.commands.values()))
    ours, clicks = (
        CliRunner().invoke(group, ["--help"], terminal_width=200).stdout.partition("Commands:")[2]
        for group in (forge_command, loaded)
    )
    assert "move-database" in ours
    assert ours == clicks


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("forge s", ["serve", "sync"]),
        ("forge sync --du", ["--due"]),
        ("forge token r", ["revoke"]),
    ],
)
def test_a_shell_completes_commands_and_their_options(typed, offered):
    env = {"_FORGE_COMPLETE": "bash_complete", "COMP_WORDS": typed}
    env["COMP_CWORD"] = str(typed.count(" "))
    answer = CliRunner().invoke(forge_command, env=env).stdout
    assert answer.split() == [f"plain,{each}" for each in offered]


def test_an_unknown_command_is_named(forge):
    assert "No such command 'synk'" in forge.fail("synk")
