"""Column types that hold, compare and sort the same values on both engines."""

import re

import sqlalchemy
from sqlalchemy import BigInteger, Dialect, LargeBinary, TypeDecorator

from forge.base.text import from_bytes, to_bytes

_MARK = "\uffff"  # not a character, and never in the folded text that is searched
_ESCAPED = re.compile(f"{_MARK}([0{_MARK}])")


class Name(TypeDecorator[str]):
    """A name from git, stored as its bytes: it need not be UTF-8, and case matters."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else to_bytes(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else from_bytes(value)


class _TextWithNul(TypeDecorator[str]):
    """PostgreSQL's text cannot hold NUL, so it is escaped."""

    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace(_MARK, 2 * _MARK).replace("\0", f"{_MARK}0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value and _MARK in value:
            return _ESCAPED.sub(lambda match: "\0" if match[1] == "0" else _MARK, value)
        return value


# A new revision must give its columns these types on PostgreSQL too.
Text = sqlalchemy.Text().with_variant(_TextWithNul(collation="C"), "postgresql")
Integer = sqlalchemy.Integer().with_variant(BigInteger(), "postgresql")
