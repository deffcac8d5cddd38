"""A project's `.mailmap`, which gives each contributor one name and address."""

import re
from contextlib import suppress
from typing import NamedTuple

from forge.base.errors import BadObjectError, TooLargeError
from forge.git.repository import Repository, shorten
from forge.git.trees import find_file
from forge.records.refs import FullCommit, Person

MAX_MAILMAP_BYTES = 2**20

_ENTRY = re.compile(r"(?!#)([^<]*)<([^>]*)>(?:([^<]*)<([^>]*)>)?")


class _Identity(NamedTuple):
    name: str = ""
    email: str = ""


class Mailmap:
    def __init__(self, text: str = "") -> None:
        # By the identity in commits, in lower case. There, an empty name stands for any.
        self._proper: dict[_Identity, _Identity] = {}
        for entry in filter(None, map(_ENTRY.match, text.split("\n"))):
            name, email, old_name, old_email = (shorten(part or "") for part in entry.groups())
            if entry[4] is None:  # a line with one address gives only a name for that address
                email, old_email = "", email
            old = _Identity(old_name.lower(), old_email.lower())
            known = self._proper.get(old, _Identity())
            self._proper[old] = _Identity(name or known.name, email or known.email)

    def person(self, person: Person) -> Person:
        name, email = person.name.lower(), person.email.lower()
        proper = self._proper.get(_Identity(name, email)) or self._proper.get(_Identity("", email))
        if proper is None:
            return person
        return person._replace(name=proper.name or person.name, email=proper.email or person.email)

    def commit(self, commit: FullCommit) -> FullCommit:
        author, committer = self.person(commit.author), self.person(commit.committer)
        summary = commit.summary._replace(author=author.name)
        return commit._replace(summary=summary, author=author, committer=committer)

    def aliases(self, text: str) -> list[str]:
        """How commits name those whose proper name or address holds this text."""
        text = text.lower()
        return [
            f"{old.name} <{old.email}>"
            for old, proper in self._proper.items()
            if text in f"{proper.name} <{proper.email}>".lower() and text not in old.email
        ]


def read_mailmap(repository: Repository, commit_id: str) -> Mailmap | None:
    """None if the commit has none that can be read: a log must not fail for lack of it."""
    with suppress(BadObjectError, TooLargeError, KeyError):
        entry = find_file(repository, commit_id, ".mailmap")
        if entry and repository.size(entry.id) <= MAX_MAILMAP_BYTES:
            return Mailmap(repository.content(entry.id).decode("utf-8", "replace"))
    return None
