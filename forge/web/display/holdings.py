"""Says which of an upstream's pages one mirror holds, and where they are on this site."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from flask import current_app
from werkzeug.exceptions import HTTPException

from forge.db import branches, tags
from forge.db.pulls import queries as pulls
from forge.db.releases import queries as releases
from forge.db.rows import batches
from forge.markup.anchors import GITHUB_PREFIX
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind
from forge.records.releases import Release, first_choice
from forge.web.addresses import MIRROR
from forge.web.display.project_urls import (
    ARCHIVE_VIEWS,
    CODE_VIEWS,
    LISTS,
    PULL_VIEWS,
    ProjectUrl,
    possible_refs,
)
from forge.web.site import site
from forge.web.urls import Links, add_query, encode

_MOST_REF_SEGMENTS = 8
_OTHER_BARE_VIEWS = ("tree", "commits", "tarball", "zipball", "search", "activity")
_NAMESPACE = re.compile(r"^refs/(heads|tags)/")
_SUFFIX = re.compile(r"\.(zip|tar|tar\.gz|tgz|tar\.bz2|patch|diff|atom)$")
_COMMIT_ID = re.compile("[0-9a-fA-F]{6,40}")
_NUMBER = re.compile(r"[1-9][0-9]{0,8}(?=$|[/.])")
# GitHub adds this to the address of a README's section. The README is on the home page here too.
_README_TAB = re.compile(r"(^|&)tab=readme-ov-file")


class HeldRef(NamedTuple):
    name: str  # on this site
    commit_id: str


class HeldFile(NamedTuple):
    ref: str
    commit_id: str
    path: str


class Holdings:
    """Each kind of thing is looked up once for all the pages, and only if a page needs it."""

    def __init__(self, mirror: Mirror, pages: Sequence[ProjectUrl]) -> None:
        self._mirror = mirror
        self._pages = pages
        self._links = Links(mirror)

    def url_of(self, page: ProjectUrl) -> str | None:
        path = self._path_of(page)
        if path is None or not _has_view(path):
            return None
        query = _README_TAB.sub("", page.query).lstrip("&")
        fragment = page.fragment.removeprefix(GITHUB_PREFIX)
        url = add_query(self._links.home + encode(path), query)
        return f"{url}#{fragment}" if fragment else url

    def file_of(self, page: ProjectUrl) -> HeldFile | None:
        """The file or folder that a page of code names."""
        typed = _NAMESPACE.sub("", page.detail)
        if page.view not in CODE_VIEWS or not (name := self._ref_in(typed)):
            return None
        ref, commit_id = self._refs[name]
        if ref == name:  # keeps refs/tags/, which may tell a tag from a branch
            ref = page.detail.removesuffix(typed) + name
        return HeldFile(ref, commit_id, typed[len(name) + 1 :])

    def _path_of(self, page: ProjectUrl) -> str | None:
        """The path below the mirror. Most pages keep theirs: the site knows both hosts' forms."""
        view, detail = page.view, page.detail
        if view in PULL_VIEWS:
            return self._pull_path(page)
        if not detail:
            is_held = view in ("", *LISTS, *_OTHER_BARE_VIEWS)
            return page.path if is_held else None
        if view in CODE_VIEWS and (file := self.file_of(page)):
            return f"/-/{view}/{file.ref}/{file.path}".removesuffix("/")
        if view == "commit" and _COMMIT_ID.fullmatch(detail) and detail in self._refs:
            return f"/-/commit/{self._refs[detail].commit_id}"
        if view == "releases":
            return self._release_path(page)
        if view == "uploads":
            return page.path if self._has_upload(page) else None
        needed = _refs_needed_by(page)
        is_held = all(map(self._ref_in, needed)) if needed else view == "branches"
        return page.path if is_held else None

    def _pull_path(self, page: ProjectUrl) -> str | None:
        if not page.detail or page.view == "pulls":  # `/pulls/NAME` lists an author's
            is_list = page.view in ("pulls", "merge_requests")
            return page.path if is_list and self._mirror.pull_count else None
        # Only GitHub numbers its issues and pull requests together.
        is_gitlab = page.has_dash or self._mirror.host_kind is HostKind.GITLAB
        number = _NUMBER.match(page.detail)
        if not number or int(number[0]) not in self._pulls or (page.view == "issues" and is_gitlab):
            return None
        if number[0] == page.detail or page.view == "merge_requests":
            return f"/-/merge_requests/{page.detail}"
        return page.path

    def _release_path(self, page: ProjectUrl) -> str | None:
        tag, asset_path = _release_in(page)
        if not asset_path:
            if tag is None:
                return "/releases/latest"
            is_held = tag in self._refs or tag in self._releases
            return f"/releases/tag/{tag}" if is_held else None
        release = self._releases.get(tag)
        assets = release.assets if release else ()
        found = first_choice(a for a in assets if a.path == asset_path and not a.is_external)
        return page.path if found else None

    def _has_upload(self, page: ProjectUrl) -> bool:
        if not self._mirror.options.releases:
            return False
        with site().store.db.reading() as connection:
            found = releases.assets_in_place(connection, self._mirror.id, page.path[1:])
        return first_choice(found) is not None

    def _ref_in(self, typed: str) -> str | None:
        """The longest start of `REF/PATH` that names something in the mirror."""
        names = possible_refs(typed, _MOST_REF_SEGMENTS)
        return next((name for name in names if name in self._refs), None)

    @cached_property
    def _refs(self) -> dict[str, HeldRef]:
        """By each name or commit id that a page may mean and the mirror has."""
        mirror, default = self._mirror, self._mirror.default_branch
        needed = {each for page in self._pages for each in _refs_needed_by(page)}
        wanted = {name for each in needed for name in possible_refs(each, _MOST_REF_SEGMENTS)}
        found: dict[str, HeldRef] = {}
        with site().store.db.reading() as connection:
            for batch in batches(wanted | {default or ""}):
                for name, branch in branches.by_name(connection, mirror.id, batch).items():
                    found[name] = HeldRef(name, branch.commit.id)
                for name, tag in tags.by_name(connection, mirror.id, batch).items():
                    if tag.commit:
                        found[name] = HeldRef(name, tag.commit.id)
        if default in found:
            # Where there is no `master`, GitHub takes that name for the default branch.
            found.setdefault("master", found[default])
            found["HEAD"] = HeldRef("HEAD", found[default].commit_id)
        ids = [name for name in wanted - found.keys() if _COMMIT_ID.fullmatch(name)]
        if ids and mirror.last_success_at:
            with site().store.looking_up(mirror.id) as repository:
                for name in ids:
                    if commit_id := repository.expand(name):
                        found[name] = HeldRef(name, commit_id)
        return found

    @cached_property
    def _pulls(self) -> set[int]:
        if not self._mirror.pull_count:
            return set()
        matches = (_NUMBER.match(page.detail) for page in self._pages if page.view in PULL_VIEWS)
        numbers = {int(match[0]) for match in matches if match}
        with site().store.db.reading() as connection:
            return set(pulls.by_number(connection, self._mirror.id, numbers))

    @cached_property
    def _releases(self) -> dict[str | None, Release]:
        """By tag. The key None stands for the latest."""
        if not self._mirror.options.releases:
            return {}
        wanted = {_release_in(page)[0] for page in self._pages if page.view == "releases"}
        found: dict[str | None, Release] = {}
        with site().store.db.reading() as connection:
            found.update(releases.by_tag(connection, self._mirror.id, filter(None, wanted)).items())
            if None in wanted and (latest := releases.latest(connection, self._mirror.id)):
                found[None] = latest
        return found


def _refs_needed_by(page: ProjectUrl) -> list[str]:
    """Texts that must each start with a ref or a commit id for the page to be held."""
    bare = _NAMESPACE.sub("", page.detail)
    if page.view == "compare":
        return re.split(r"\.{2,3}", _SUFFIX.sub("", bare), maxsplit=1)
    if page.view in (*ARCHIVE_VIEWS, "commit") or (page.view == "commits" and ".atom" in bare):
        return [_SUFFIX.sub("", bare)]
    if page.view == "releases":
        return [_release_in(page)[0] or ""]
    return [bare] if page.view in (*CODE_VIEWS, "tags", "find", "find_file") else []


def _release_in(page: ProjectUrl) -> tuple[str | None, str]:
    """The tag, or None for the latest release, and the asset's path if the page names one."""
    if page.has_dash:
        tag, _, path = page.detail.partition("/downloads/")
        return (None, path) if tag == "permalink/latest" else (tag, path)
    form, _, rest = page.detail.partition("/")
    if form == "latest":
        return None, rest.removeprefix("download/")
    if form == "download":
        tag, _, name = rest.rpartition("/")
        return tag, name
    return (rest, "") if form == "tag" else (page.detail, "")


def _has_view(path: str) -> bool:
    with suppress(HTTPException):
        return bool(current_app.url_map.bind("").match(MIRROR + path, "GET"))
    return False
