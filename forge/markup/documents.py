"""Resolves the relative addresses of a README, or another document of a repository."""

import posixpath
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlencode, urljoin

from forge.base.text import to_bytes
from forge.markup.anchors import GITHUB_PREFIX


class Base(NamedTuple):
    """What a document's relative addresses are resolved against."""

    pages: str  # the URL of its ref's file pages
    raw: str  # and of that ref's raw files
    ref_type: str
    path: str  # of the document in the repository
    upstream_pages: str  # the upstream's URL for file pages, up to the ref, with a last slash

    def resolve(self, url: str, is_image: bool) -> str:
        """A path on this site, or the upstream's address for what lies outside the ref."""
        target, hash_mark, fragment = url.partition("#")
        if not target:
            return url
        fragment = fragment.removeprefix(GITHUB_PREFIX)
        typed_path, question_mark, query = target.partition("?")
        path = unquote_to_bytes(typed_path) or b"/" + to_bytes(self.path)
        # As on GitHub, a leading slash means the top of the repository.
        folder = b"" if path.startswith(b"/") else to_bytes(posixpath.dirname(self.path))
        joined = quote(posixpath.normpath(posixpath.join(folder, path.lstrip(b"/"))))
        if joined.split("/")[0] == "..":  # as in ../../releases; the first `..` leaves the ref
            outside = urljoin(f"{self.upstream_pages}REF/", joined)
            return outside + question_mark + query + hash_mark + fragment
        arguments = {} if is_image else dict(parse_qsl(query))
        root = self.raw if is_image or arguments.pop("raw", None) in ("true", "1") else self.pages
        arguments["ref_type"] = self.ref_type
        query = urlencode({name: value for name, value in arguments.items() if value})
        place = root if joined == "." else f"{root}/{joined}"
        return place + (f"?{query}" if query else "") + hash_mark + fragment
