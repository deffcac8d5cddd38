"""Issues and recognises the tokens that open private mirrors."""

import hashlib
import re
import secrets
import time

from forge.base.errors import InvalidInputError
from forge.db import tokens
from forge.records.mirrors import Mirror, Token
from forge.store.folder import Store

_PREFIX = "forge_"
_SECRET = re.compile(_PREFIX + "[0-9a-f]{32,}")
_NAME = re.compile(r"\w[\w.@+-]{0,99}")


def _hash(secret: str) -> str:
    # A secret is 256 random bits, too many to guess, so it needs no salt and no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()


def issue_token(store: Store, name: str, mirrors: list[Mirror] | None) -> str:
    """Returns the secret, which is not stored. With `mirrors=None`, it opens every mirror."""
    if not _NAME.fullmatch(name):
        raise InvalidInputError("a token's name is up to 100 letters, digits and . _ - + @")
    secret = _PREFIX + secrets.token_hex(32)
    mirror_ids = None if mirrors is None else {mirror.id for mirror in mirrors}
    with store.db.writing() as connection:
        if any(token.name == name for token in tokens.every(connection)):
            raise InvalidInputError(f"there is already a token named '{name}'")
        tokens.create(connection, name, _hash(secret), mirror_ids, int(time.time()))
    return secret


def looks_like_token(secret: str) -> bool:
    return secret.startswith(_PREFIX) and secret.isascii()


def redact_tokens(text: str) -> str:
    """For a log, since a client may put a token anywhere in a URL."""
    return _SECRET.sub("REDACTED", text)


def recognise_token(store: Store, secret: str) -> Token | None:
    if not looks_like_token(secret):
        return None
    with store.db.reading() as connection:
        return tokens.by_hash(connection, _hash(secret))


def list_tokens(store: Store) -> list[tuple[Token, list[str]]]:
    """Each token, with the names of the mirrors that it is limited to."""
    with store.db.reading() as connection:
        return [
            (each, tokens.mirror_names(connection, each.id)) for each in tokens.every(connection)
        ]


def revoke_token(store: Store, name: str) -> None:
    with store.db.writing() as connection:
        if not tokens.revoke(connection, name):
            raise InvalidInputError(f"there is no token named '{name}'")
