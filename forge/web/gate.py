"""Keeps slow work off the few threads that answer pages, and bounds it.

A request reaches the data folder only through `GuardedStore`. What can be slow there either
passes through the gate by itself, or raises `GateError` when it is tried outside.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from flask import has_request_context

from forge.base.slots import Slots
from forge.config.settings import Settings
from forge.db.engine import Connection, Database
from forge.git.faults import explaining_failures
from forge.git.process import Limits
from forge.git.repository import Repository, open_repository
from forge.store.folder import Store

MAX_WAITING = 500
MAX_GIT_MEMORY_BYTES = 2**30

_WRITERS_AT_ONCE = 4  # each holds a connection while it waits for the database's lock

AddThread = Callable[[], AbstractContextManager[None]]


class GateError(RuntimeError):
    """A mistake in a view, which would have stalled every other page."""


class _ThreadState(threading.local):
    is_replaced = False  # the server has added a thread to answer pages in this one's place
    is_reading = False  # it has one of the places for costly reads


class Gate:
    def __init__(self, settings: Settings, add_thread: AddThread) -> None:
        self._add_thread = add_thread
        self._thread = _ThreadState()
        self._limits = Limits(settings.read_timeout, memory=MAX_GIT_MEMORY_BYTES)
        self._reads = Slots(settings.reads, MAX_WAITING)
        self._writes = Slots(_WRITERS_AT_ONCE, MAX_WAITING)
        # No limit on waiting: a whole build farm may ask at once for a cached archive by commit.
        self._lookups = threading.Semaphore(settings.reads)

    @contextmanager
    def long_wait(self) -> Iterator[None]:
        """Adds a temporary server thread, so that this request blocks no other. It may nest."""
        if self._thread.is_replaced:
            yield
            return
        with self._add_thread():
            self._thread.is_replaced = True
            try:
                yield
            finally:
                self._thread.is_replaced = False

    @contextmanager
    def costly_read(self) -> Iterator[Limits]:
        """Wraps work whose size an upstream decides, and gives its time limit. It may nest."""
        if self._thread.is_reading:
            yield self._limits
            return
        with self.long_wait(), self._reads.take(), explaining_failures():
            self._thread.is_reading = True
            try:
                yield self._limits
            finally:
                self._thread.is_reading = False

    def stepping_aside(self) -> AbstractContextManager[None]:
        """Frees this request's place among the reads, if it has one, for a wait elsewhere."""
        return self._reads.stepping_aside() if self._thread.is_reading else nullcontext()

    @contextmanager
    def lookup(self) -> Iterator[Limits]:
        """Wraps the search for an id or a path, which must not queue behind blames and diffs."""
        with self.long_wait(), self._lookups, explaining_failures():
            yield self._limits

    @contextmanager
    def write(self) -> Iterator[None]:
        with self.long_wait(), self._writes.take():
            yield

    def refuse_on_a_page_thread(self, what: str) -> None:
        if has_request_context() and not self._thread.is_replaced:
            raise GateError(f"{what} was reached on a page's thread; see the rules in design.md")


class _GuardedDatabase(Database):
    """Reads pass straight through, since they wait for no writer."""

    def __init__(self, database: Database, gate: Gate) -> None:
        self.name = database.name
        self._database = database
        self._gate = gate

    def reading(self) -> AbstractContextManager[Connection]:
        return self._database.reading()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._gate.write(), self._database.writing() as connection:
            yield connection

    def change_stamp(self) -> Hashable:
        return self._database.change_stamp()

    def use_write_ahead_log(self) -> None:
        raise GateError("a request does not maintain the database")

    empty_write_ahead_log = close = use_write_ahead_log


@dataclass(frozen=True)
class GuardedStore(Store):
    gate: Gate

    @classmethod
    def around(cls, store: Store, gate: Gate) -> "GuardedStore":
        return cls(store.settings, _GuardedDatabase(store.db, gate), gate)

    def repository(self, mirror_id: int) -> Path:
        self.gate.refuse_on_a_page_thread("a repository")
        return super().repository(mirror_id)

    def lock(self, name: str) -> Path:
        self.gate.refuse_on_a_page_thread("a lock")
        return super().lock(name)

    @contextmanager
    def looking_up(self, mirror_id: int) -> Iterator[Repository]:
        with (
            self.gate.lookup() as limits,
            open_repository(self.repository(mirror_id), limits) as repository,
        ):
            yield repository
