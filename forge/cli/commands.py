"""The table of commands. A command's module is imported only when that command is used."""

import importlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import click


class _Entry(NamedTuple):
    module: str  # in this package
    function: str
    summary: str  # the first line of its help, repeated so that `forge --help` imports no command


_ENTRIES = {
    "serve": _Entry(
        "serve", "serve", "Serve the mirrors, after adding any UPSTREAM that is not mirrored yet."
    ),
    "add": _Entry("adding", "add", "Mirror a repository, and run its first sync."),
    "sync": _Entry("sync", "sync", "Sync the named mirrors, or all of them, now."),
    "list": _Entry("listing", "list_mirrors", "Show the mirrors and how fresh they are."),
    "owners": _Entry(
        "owners", "list_owners", "Show the organisations, groups and users that are followed."
    ),
    "edit": _Entry("mirrors", "edit", "Change a mirror's name, upstream or options."),
    "remove": _Entry(
        "mirrors", "remove", "Delete a mirror, with its kept tips, history, pins and kept files."
    ),
    "forget": _Entry("mirrors", "forget", "Destroy a commit, such as one that leaked a secret."),
    "pin": _Entry("pins", "pin", "Make each URL give the bytes of its hash, for good."),
    "unpin": _Entry(
        "pins",
        "unpin",
        "Lift pins. Each URL then gives whatever its tag, branch or release gives today.",
    ),
    "misses": _Entry("misses", "misses", "Show what clients asked for and did not get."),
    "doctor": _Entry(
        "doctor",
        "doctor",
        "Check this host's archive recipes, the database, and the named mirrors or all.",
    ),
    "token": _Entry("tokens", "token", "Manage the tokens that open private mirrors."),
    "move-database": _Entry(
        "move_database",
        "move_database",
        "Move the database from SQLite to the empty PostgreSQL that FORGE_DATABASE_URL names.",
    ),
    "backup": _Entry(
        "backup", "backup", "Copy the site into the new folder TARGET, while it serves and syncs."
    ),
    "restore": _Entry(
        "backup",
        "restore",
        "Fill an empty data folder from the backup SOURCE, checking every file.",
    ),
    "export": _Entry(
        "exports",
        "export",
        "Write mirrors into the new folder TARGET, to be carried to another site.",
    ),
    "import": _Entry(
        "exports", "import_", "Take in the mirrors of the export SOURCE, while the site runs."
    ),
    "worker": _Entry(
        "worker",
        "worker",
        "Run syncs and imports as they fall due, from a job queue in PostgreSQL.",
    ),
}


class LazyCommands(Mapping[str, click.Command]):
    def __getitem__(self, name: str) -> click.Command:
        entry = _ENTRIES[name]
        module = importlib.import_module(f"forge.cli.{entry.module}")
        command: click.Command = getattr(module, entry.function)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_ENTRIES)

    def __len__(self) -> int:
        return len(_ENTRIES)


def summaries() -> click.Group:
    """A group of commands that have only a name and a summary, for click to list."""
    return click.Group(
        commands=[click.Command(name, help=entry.summary) for name, entry in _ENTRIES.items()]
    )
