"""The one place where links are built. Every name is encoded exactly once."""

import re
from collections.abc import Sequence
from urllib.parse import quote, urlencode

from flask import request

from forge.archives.formats import Format
from forge.archives.naming import gitlab_stem
from forge.base.text import to_bytes
from forge.records.mirrors import Mirror
from forge.records.releases import Asset
from forge.store.revisions import RefType, Revision
from forge.web.routing import request_path

Argument = str | int | None

# How other hosts' links say where a list starts: GitHub's, and the two that GitLab sends together.
CURSORS = ("after", "page_token", "offset")
# A download link on a page adds this argument to an archive's address: the commit that it shows.
LINKED_COMMIT = "commit"

_NEEDS_NO_ESCAPE = re.compile(r"[A-Za-z0-9_.~/-]*")  # much quicker than `quote` finds that out


def encode(path: str) -> str:
    return path if _NEEDS_NO_ESCAPE.fullmatch(path) else quote(to_bytes(path))


def query_string(arguments: dict[str, Argument]) -> str:
    if not arguments:
        return ""
    given = {name: to_bytes(str(value)) for name, value in arguments.items() if value}
    return f"?{urlencode(given)}" if given else ""


def site_url(path: str, **arguments: Argument) -> str:
    return request.script_root + encode(path) + query_string(arguments)


def this_page(**changes: Argument) -> str:
    """The current URL with some arguments changed, or removed by None."""
    arguments: dict[str, Sequence[Argument]] = dict(request.args.lists())
    arguments["lang"] = []  # a cookie keeps the language from now on
    arguments |= {name: [value] for name, value in changes.items()}
    pairs = [
        (name, to_bytes(str(value)))
        for name, values in arguments.items()
        for value in values
        if value
    ]
    # A browser would read a link that starts with two slashes as another host's address.
    path = encode("/" + request_path().lstrip("/"))
    return request.script_root + path + (f"?{urlencode(pairs)}" if pairs else "")


def first_page(**changes: Argument) -> str:
    """Like `this_page`, for a change after which the list starts at its beginning."""
    return this_page(page=None, **dict.fromkeys(CURSORS), **changes)


def add_query(url: str, query: str) -> str:
    """`query` is encoded already. The URL may have arguments of its own."""
    if not query:
        return url
    return f"{url}&{query}" if "?" in url else f"{url}?{query}"


def request_query() -> str:
    return quote(request.query_string, safe="%&=+")


def with_query(url: str) -> str:
    """The URL with this request's arguments added, for a redirect."""
    return add_query(url, request_query())


def absolute(url: str) -> str:
    return f"{request.scheme}://{quote(request.host, safe=':[]')}{url}"


class Links:
    """The URLs of one mirror."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self.home = site_url(f"/{mirror.name}")

    def page(self, path: str, /, **arguments: Argument) -> str:
        return f"{self.home}/-/{encode(path)}{query_string(arguments)}"

    def commit(self, commit_id: str) -> str:
        return f"{self.home}/-/commit/{commit_id}"

    def pull(self, number: int) -> str:
        return f"{self.home}/-/merge_requests/{number}"

    def release(self, tag: str) -> str:
        if "/downloads/" in tag or tag == "permalink/latest":  # these paths have other meanings
            return self.page("releases", tag=tag)
        return self.page(f"releases/{tag}")

    def asset(self, asset: Asset) -> str:
        """The upstream's own address, which gives the version that was held first."""
        if asset.is_external:
            return asset.url
        if not asset.link_type:
            return f"{self.home}/releases/download/{encode(f'{asset.tag}/{asset.path}')}"
        if asset.path:
            return self.page(f"releases/{asset.tag}/downloads/{asset.path}")
        if asset.place.startswith("uploads/"):
            return f"{self.home}/{encode(asset.place)}"
        return self.asset_version(asset)

    def asset_version(self, asset: Asset) -> str:
        """An address for this version alone."""
        name = asset.file_name.replace("/", "-").strip(".") or "-"
        return self.page(f"assets/{asset.id}/{name}")

    def code(self, view: str, revision: Revision, path: str = "", **arguments: Argument) -> str:
        """A tree, blob, raw, blame or commits page. Naming the ref's type keeps it unambiguous."""
        place = f"{revision.name}/{path}" if path else revision.name
        return self.page(f"{view}/{place}", ref_type=revision.ref_type, **arguments)

    def archive_stem(self, ref: str) -> str:
        """An archive's URL up to the dot before its suffix."""
        stem = gitlab_stem(self.mirror.archive_name, ref)
        return f"{self.home}/-/archive/{encode(f'{ref}/{stem}')}"

    def archive(
        self, ref: str, archive_format: Format, ref_type: RefType = None, **arguments: Argument
    ) -> str:
        query = query_string({"ref_type": ref_type, **arguments})
        return f"{self.archive_stem(ref)}.{archive_format}{query}"

    def github_tag_archive(self, tag: str, archive_format: Format) -> str:
        return f"{self.home}/archive/refs/tags/{encode(tag)}.{archive_format}"
