"""Fits the owners in a backup to whichever folder it is restored into."""

from pathlib import Path

from forge.db.engine import Connection
from forge.db.owners import states as owners
from forge.mirror import logins


def make_credentials_relative(writer: Connection, data_dir: Path) -> None:
    for owner in owners.every(writer):
        inherited = dict(owner.options.inherited)
        for name in inherited.keys() & logins.CREDENTIAL_KEYS:
            inherited[name] = logins.relative_to(data_dir, inherited[name])
        owners.LEDGER.note(writer, owner.key, inherited=inherited)
