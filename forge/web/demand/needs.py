"""Works out what a request lacks that may be fetched."""

import re
from collections.abc import Iterable

from flask import g, request
from werkzeug.exceptions import HTTPException

from forge.archives.whole.parts import LackingPartsError
from forge.base.errors import NoLfsContentError, NotFoundError
from forge.db import branches, forgotten, tags
from forge.db.pulls import queries as pulls
from forge.git import fetch_requests
from forge.records.demands import Demand, Want
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.records.misses import Reason
from forge.records.pulls import PULL_REF
from forge.web.demand import release_needs, sources
from forge.web.misses.asking import is_for_a_build, request_address
from forge.web.misses.lacks import missing_repository, what_lacks
from forge.web.routing import request_path
from forge.web.site import site
from forge.web.transfers import clone, lfs_api

_COMMIT_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{40}(?![0-9a-f])")
_PULL_IN_PATH = re.compile(rf"(?<=/){PULL_REF.pattern}\b")
_MOST_COMMIT_IDS = 2  # a comparison has two ends
_LONGEST_NAME = 500
_LARGEST_FETCH_READ = 2**16  # a larger request is for refs that we have listed ourselves


def before_view(*, is_new_mirror: bool) -> list[Demand]:
    """What to fetch first, where the view would give an incomplete answer and no error."""
    mirror: Mirror | None = g.get("mirror")
    if not (mirror and sources.is_fillable(mirror)):
        return []
    if request.endpoint == "clone.advertise":
        return [] if is_new_mirror else [_of(mirror, Want.NEWS, "")]
    if request.endpoint == "clone.upload":
        return _named_in_fetch(mirror)
    if request.endpoint == "lfs.batch":
        # A commit that the mirror lacks may name the object. One sync serves them all.
        unknown = lfs_api.unknown_in_batch(mirror)
        return [_of(mirror, Want.REF, unknown[0])] if unknown else []
    return release_needs.before_view(mirror)


def after_error(error: Exception) -> list[Demand]:
    """What to fetch so that the request may succeed when it is tried again."""
    mirror: Mirror | None = g.get("mirror")
    if isinstance(error, LackingPartsError):
        return _submodules(error)
    if repository := missing_repository(error):
        return _repository(repository)
    if not (mirror and is_for_a_build() and sources.is_fillable(mirror)):
        return []
    status = (error.code or 0) if isinstance(error, HTTPException) else 0
    reason = what_lacks(error, status)
    if reason and release_needs.is_about_releases():
        return [] if reason is Reason.NOT_FETCHED else release_needs.after_error(mirror)
    if reason is Reason.NO_PULL and request.blueprint == "pull_patches":
        return [_of(mirror, Want.PULL, str((request.view_args or {})["number"])[:10])]
    is_unknown_object = isinstance(error, NoLfsContentError) and error.reason == "unknown"
    if reason in (Reason.NO_REF, Reason.OTHER_CHECKSUM) or is_unknown_object:
        return _revision(mirror, error)
    return []


def _of(mirror: Mirror, want: Want, subject: str) -> Demand:
    return Demand(want, subject[:_LONGEST_NAME], (mirror.options.upstream.url,), mirror.id)


def _repository(repository: str) -> list[Demand]:
    first = request_path().lstrip("/").partition("/")[0]
    # A host may know the repository only as the client has spelled it.
    suffix = ".git" if ".git/" in request_path() else ""
    demand = sources.for_repository(repository, suffix=suffix, is_over_ssh=not Host.parse(first))
    return [demand] if demand else []


def _revision(mirror: Mirror, error: Exception) -> list[Demand]:
    address = request_address()
    if pull := _PULL_IN_PATH.search(request_path()):
        return [_of(mirror, Want.PULL, pull[1])]
    if commit_ids := _COMMIT_ID.findall(address.lower())[:_MOST_COMMIT_IDS]:
        return _commits(mirror, commit_ids)
    if isinstance(error, NotFoundError) and error.kind != "checksum":
        return [_of(mirror, Want.REF, error.name)]
    return [_of(mirror, Want.REF, address)]


def _commits(mirror: Mirror, commit_ids: Iterable[str]) -> list[Demand]:
    """Leaves out any commit that `forge forget` has destroyed."""
    with site().store.db.reading() as connection:
        wanted = {each for each in commit_ids if not forgotten.has(connection, mirror.id, each)}
    if not wanted:
        return []
    upstream = mirror.options.upstream.url
    return [Demand(Want.COMMITS, " ".join(sorted(wanted)), (upstream,), mirror.id)]


def _named_in_fetch(mirror: Mirror) -> list[Demand]:
    """The commits, pull requests' heads or refs that a `git fetch` names and the mirror lacks."""
    if (request.content_length or 0) > _LARGEST_FETCH_READ or mirror.last_success_at is None:
        return []
    body = clone.request_body()
    if len(body) > _LARGEST_FETCH_READ:  # it was compressed
        return []
    named = fetch_requests.named_in(body)
    if named.object_ids:
        with site().store.looking_up(mirror.id) as repository:
            lacking = [each for each in named.object_ids if not repository.has(each)]
        return _commits(mirror, lacking) if lacking else []
    with site().store.db.reading() as connection:
        numbers = set(named.pulls) - pulls.by_number(connection, mirror.id, named.pulls).keys()
        names = set(named.refs) - tags.by_name(connection, mirror.id, named.refs).keys()
        names -= branches.by_name(connection, mirror.id, named.refs).keys()
    if numbers:
        return [_of(mirror, Want.PULL, str(number)) for number in sorted(numbers)]
    return [_of(mirror, Want.REF, " ".join(sorted(names)))] if names else []


def _submodules(error: LackingPartsError) -> list[Demand]:
    """For each submodule that an archive lacks: its commit, or else a mirror of it."""
    wanted: list[Demand] = []
    for address, commit_id, holders in error.lacks:
        if holder := next(filter(sources.is_fillable, holders), None):
            wanted += _commits(holder, [commit_id])
        elif not holders and (demand := sources.for_submodule(address)):
            wanted.append(demand)
    return list({each.key: each for each in wanted}.values())
