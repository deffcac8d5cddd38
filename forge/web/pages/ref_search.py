"""What the lists of branches, tags, releases and changes share: search, and other hosts' paging."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from flask import request

from forge.db.rows import PAGE_SIZE
from forge.db.search import Search
from forge.records.pages import Page
from forge.records.refs import HEADS, TAGS
from forge.web import arguments, unapplied
from forge.web.routing import raw_argument
from forge.web.urls import CURSORS

T = TypeVar("T")

_QUALIFIER = re.compile(r"(?<!\S)(?!author:)-?[a-z_-]+:\S*", re.IGNORECASE)


def typed_search() -> Search:
    """Git allows no colon in a name, so a word such as `is:merged` is a filter that we lack."""
    typed = arguments.search_text("search")
    search = Search.parse(typed)
    if ":" not in typed:
        return search
    unknown = {word.casefold(): word for word in _QUALIFIER.findall(typed)}
    for word in search.words:
        if word in unknown:
            unapplied.note(unknown[word])

    def known(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(word for word in words if word not in unknown)

    authors = (replace(author, following=known(author.following)) for author in search.authors)
    return Search(known(search.other_words), tuple(authors))


def cursor() -> str:
    """The name after which a link from GitHub or GitLab wants the list to start."""
    if name := raw_argument("after"):
        return name
    return raw_argument("page_token").removeprefix(HEADS).removeprefix(TAGS)


def cursor_arguments() -> tuple[str, ...]:
    """For `unapplied.accept`, in a list that calls `page_after` when there is a cursor."""
    return CURSORS if cursor() else ()


def page_after(
    names: list[str], read: Callable[[list[str]], Mapping[str, T]], size: int = PAGE_SIZE
) -> Page[T] | None:
    """A page of the names that follow the cursor. None, with a notice, if the list lacks it."""
    if (last_seen := cursor()) not in names:
        for name in CURSORS:
            if value := request.args.get(name):
                unapplied.note(f"{name}={value}")
        return None
    return page_of(names[names.index(last_seen) + 1 :], read, size)


def page_of(names: list[str], read: Callable[[list[str]], Mapping[str, T]], size: int) -> Page[T]:
    page = Page.of(names, arguments.page_number(), size)
    found = read(page.items)
    items = [found[name] for name in page.items if name in found]
    return Page(items, page.number, size, page.total)
