"""Tells from a request's answer whether it was a miss, and why. It reads and writes no row."""

import re
import time
from collections.abc import Iterable

from flask import Response, g, request
from werkzeug.exceptions import NotFound

from forge.base import errors
from forge.records.mirrors import Mirror
from forge.records.misses import Miss, Reason
from forge.web.access import is_operator
from forge.web.misses.targets import clean_address, repository_of
from forge.web.routing import raw_path
from forge.web.site import site

_FETCHED_BY_BUILDS = ("clone", "lfs", "downloads", "raw", "patches", "pull_patches", "assets")
# Not every name with "bot" in it: Buildbot and Renovate's bot fetch for builds.
_CRAWLER = re.compile(
    "Mozilla/.{0,300}(bot|crawl|spider|slurp)|facebookexternalhit|meta-external|Scrapy"
    "|(Google|bing|CC|GPT|Claude|Slack|Twitter|Telegram|LinkedIn|DuckDuck)bot",
    re.IGNORECASE,
)
_OF_REFUSAL = {"rate": Reason.OVER_RATE, "size": Reason.TOO_LARGE, "disk": Reason.OVER_DISK}
_OF_KIND = {
    "path": Reason.NO_PATH,
    "checksum": Reason.OTHER_CHECKSUM,
    "pull request": Reason.NO_PULL,
    "release": Reason.NO_ASSET,
    "asset": Reason.NO_ASSET,
}
_OF_BLUEPRINT = {
    "lfs": Reason.NO_LFS_OBJECT,
    "assets": Reason.NO_ASSET,
    "api_releases": Reason.NO_ASSET,
    "api_github_releases": Reason.NO_ASSET,
    "pull_patches": Reason.NO_PULL,
    "api_merge_requests": Reason.NO_PULL,
}


def note_outcome(response: Response) -> Response:
    """`g.failure` is the error that the response reports, if any."""
    if response.status_code >= 400:
        _note_failure(g.get("failure"), response.status_code)
    elif (mirror := g.get("mirror")) and request.method != "HEAD" and is_for_a_build():
        _note_success(mirror)
    return response


def _note_success(mirror: Mirror) -> None:
    notes, now = site().misses, int(time.time())
    if notes.watched:
        notes.note_served(request_address(), now)
    # Any use within one interval has the same effect on its syncs, so few need to be written.
    since = now - (mirror.last_demand_at or now)
    if since > site().store.settings.sync_interval and not is_crawler():
        notes.used_ids.add(mirror.id)


def note_lfs_absences(mirror: Mirror, absences: Iterable[tuple[str, Exception]]) -> None:
    """A batch is answered with 200, whatever it lacks. Each absence comes with its object's id."""
    objects = request_address().partition("?")[0].removesuffix("batch")
    for oid, absence in absences:
        if reason := _reason(mirror, absence, 404):
            _note(objects + oid, reason, mirror.name, mirror.id)


def _note_failure(error: Exception | None, status: int) -> None:
    if is_crawler() or is_operator() or not only_reads():
        return
    if (mirror := g.get("mirror")) and request.url_rule:
        if is_for_a_build() and (reason := _reason(mirror, error, status)):
            _note(request_address(), reason, mirror.name, mirror.id)
        return
    if repository := missing_repository(error):
        refusal = error.reason if isinstance(error, errors.DemandError) else ""
        _note(request_address(), _OF_REFUSAL.get(refusal, Reason.NO_MIRROR), repository, None)


def missing_repository(error: Exception | None) -> str | None:
    """The one that the request names, if the error means that it has no mirror."""
    is_unknown = isinstance(error, errors.NotFoundError) and error.kind == "mirror"
    is_unrouted = "mirror" in g and not request.url_rule and isinstance(error, NotFound)
    if not (is_unknown or is_unrouted or isinstance(error, errors.DemandError)):
        return None
    repository = repository_of(request_address())
    # It may lie below a mirror's name, as chromium/src/build does below chromium/src.
    shortest = len(g.meaning.spelling) + 1 if "mirror" in g else 1
    return repository if repository and len(repository.split("/")) >= shortest else None


def _note(address: str, reason: Reason, repository: str, mirror_id: int | None) -> None:
    now = int(time.time())
    site().misses.missed.add([Miss(address, reason, repository, mirror_id, 1, now, now)])


def request_address() -> str:
    return clean_address(raw_path(), request.query_string)


def is_crawler() -> bool:
    return bool(_CRAWLER.match(request.headers.get("User-Agent", "")))


def only_reads() -> bool:
    if request.path.endswith("/info/refs") and "/-/" not in request.path:
        return request.args.get("service") == "git-upload-pack"
    is_fetch = request.path.endswith(("/git-upload-pack", "/info/lfs/objects/batch"))
    return is_fetch or request.method in ("GET", "HEAD")


def is_for_a_build() -> bool:
    name = request.blueprint or ""
    is_raw = request.endpoint == "github.file" and "raw" in request.args
    return name in _FETCHED_BY_BUILDS or name.startswith("api") or is_raw


def _reason(mirror: Mirror, error: Exception | None, status: int) -> Reason | None:
    options = mirror.options
    reason = what_lacks(error, status)
    if status in (404, 409) and mirror.last_success_at is None:
        return Reason.NOT_FETCHED
    if reason is Reason.NO_ASSET and not options.releases:
        return Reason.RELEASES_OFF
    if reason is Reason.NO_PULL and not options.pulls:
        return Reason.PULLS_OFF
    return Reason.LFS_OFF if reason is Reason.NO_LFS_OBJECT and not options.lfs else reason


def what_lacks(error: Exception | None, status: int) -> Reason | None:
    match error:
        case errors.DemandError():
            return _OF_REFUSAL.get(error.reason, Reason.NOT_FETCHED)
        case errors.NotFetchedError() | errors.NoLfsContentError(reason="unfetched" | "unsearched"):
            return Reason.NOT_FETCHED
        case errors.NoLfsContentError(reason="failed") if error.cause is not errors.Cause.MISSING:
            return Reason.NOT_FETCHED
        case errors.NoLfsContentError() | errors.IncompleteError(reason="no object"):
            return Reason.NO_LFS_OBJECT
        case errors.IncompleteError():
            return Reason.NO_SUBMODULE
        case errors.NotFoundError(kind=kind):
            return _OF_KIND.get(kind, Reason.NO_REF)
    # The APIs' own errors tell what is lacking only in their hosts' words.
    words = str(getattr(error, "description", ""))
    if status != 404:
        return Reason.NO_REF if words.startswith("No commit found") else None
    if request.blueprint in ("api_files", "api_github_contents"):
        is_ref = words.startswith(("Commit", "Ref", "No commit found"))
        return Reason.NO_REF if is_ref else Reason.NO_PATH
    return _OF_BLUEPRINT.get(request.blueprint or "", Reason.NO_REF)
