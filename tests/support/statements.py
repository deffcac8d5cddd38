"""Lets the commands that run in one process share their compiled SQL.

Each command opens a new engine, and would spend a fifth of its time compiling the same statements.
"""

from sqlalchemy import Engine, event


class _ByKindOfDatabase:
    """A cache for SQLAlchemy, whose keys begin with the engine's own dialect object."""

    def __init__(self):
        self._compiled = {}

    def get(self, key):
        return self._compiled.get((key[0].name, key[1:]))

    def __setitem__(self, key, compiled):
        self._compiled[key[0].name, key[1:]] = compiled


def share_compiled_statements():
    cache = _ByKindOfDatabase()

    @event.listens_for(Engine, "engine_connect")
    def use_the_cache(connection):
        connection.execution_options(compiled_cache=cache)
