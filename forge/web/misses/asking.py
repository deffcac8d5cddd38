"""Who is asking, and for what. Both the noting of misses and fetching on demand depend on that."""

import re

from flask import request

from forge.web.misses.targets import clean_address
from forge.web.routing import raw_path

_FETCHED_BY_BUILDS = ("clone", "lfs", "downloads", "raw", "patches", "pull_patches", "assets")
# Not every name with "bot" in it: Buildbot and Renovate's bot fetch for builds.
_CRAWLER = re.compile(
    "Mozilla/.{0,300}(bot|crawl|spider|slurp)|facebookexternalhit|meta-external|Scrapy"
    "|(Google|bing|CC|GPT|Claude|Slack|Twitter|Telegram|LinkedIn|DuckDuck)bot",
    re.IGNORECASE,
)


def request_address() -> str:
    """The request's path and query, in a form that is safe to store."""
    return clean_address(raw_path(), request.query_string)


def is_crawler() -> bool:
    return bool(_CRAWLER.match(request.headers.get("User-Agent", "")))


def only_reads() -> bool:
    """The method alone does not tell: git begins a push with GET, and fetches with POST."""
    if request.path.endswith("/info/refs") and "/-/" not in request.path:
        return request.args.get("service") == "git-upload-pack"
    is_fetch = request.path.endswith(("/git-upload-pack", "/info/lfs/objects/batch"))
    return is_fetch or request.method in ("GET", "HEAD")


def is_for_a_build() -> bool:
    """Whether the request was routed to a download, a clone or an API, and not to a page."""
    name = request.blueprint or ""
    is_raw = request.endpoint == "github.file" and "raw" in request.args
    return name in _FETCHED_BY_BUILDS or name.startswith("api") or is_raw
