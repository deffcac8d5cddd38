"""Which page of a list a client wants, and the `Link` header that leads to the others."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from flask import request

from forge.base.text import to_bytes
from forge.web.access import token_argument
from forge.web.api import parameters
from forge.web.routing import raw_path
from forge.web.urls import absolute

MOST_PER_PAGE = 100


@dataclass(frozen=True)
class Window:
    number: int
    size: int

    @classmethod
    def requested(cls, default_size: int = 20) -> "Window":
        size = parameters.number("per_page", 0, MOST_PER_PAGE) or default_size
        return cls(parameters.number("page", 1, 10**9), size)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return self.start + self.size

    def last_page(self, total: int) -> int:
        return max(1, math.ceil(total / self.size))

    def neighbours(self, total: int | None, has_more: bool) -> dict[str, int]:
        """The pages `prev` and `next`, where they exist. `has_more` stands in for a total."""
        pages = {}
        if self.number > 1:
            pages["prev"] = self.number - 1
        has_next = has_more if total is None else self.end < total
        if has_next:
            pages["next"] = self.number + 1
        return pages


def link(relation: str, changes: Mapping[str, str | int]) -> str:
    """One part of a `Link` header: the requested URL, with some arguments changed."""
    pairs = parse_qsl(request.query_string.decode("latin-1"), encoding="latin-1")
    arguments: dict[str, list[bytes]] = {}
    for name, value in pairs:  # as bytes, since a ref or a path need not be UTF-8
        arguments.setdefault(name, []).append(value.encode("latin-1"))
    for name, change in {**changes, **token_argument()}.items():
        arguments[name] = [to_bytes(str(change))]
    url = f"{request.script_root}{raw_path()}?{urlencode(arguments, True, encoding='latin-1')}"
    return f'<{absolute(url)}>; rel="{relation}"'
