"""What a view works with, beyond the request."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from flask import current_app

from forge.archives.service import Archives
from forge.store import Store


@dataclass(frozen=True)
class Site:
    store: Store
    archives: Archives
    # Wraps a long wait. The server adds a thread meanwhile, so that pages are not starved.
    long_wait: Callable[[], AbstractContextManager[None]]
    webhook_secret: str


def site() -> Site:
    current: Site = current_app.extensions["forge"]
    return current
