"""Notes each request's outcome in memory, from where `server/misses.py` writes it."""

import time
from collections.abc import Iterable

from flask import Response, g, request

from forge.base.errors import DemandError
from forge.records.mirrors import Mirror
from forge.records.misses import Miss, Reason
from forge.web.access import is_operator
from forge.web.misses.asking import is_crawler, is_for_a_build, only_reads, request_address
from forge.web.misses.lacks import OF_REFUSAL, missing_repository, what_lacks
from forge.web.site import site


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
    # A mirror made on demand rests while it is unused. One noted use an interval keeps it awake.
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
        refusal = error.reason if isinstance(error, DemandError) else ""
        _note(request_address(), OF_REFUSAL.get(refusal, Reason.NO_MIRROR), repository, None)


def _note(address: str, reason: Reason, repository: str, mirror_id: int | None) -> None:
    now = int(time.time())
    miss = Miss(address, reason, repository, mirror_id, requests=1, first_at=now, last_at=now)
    site().misses.missed.add([miss])


def _reason(mirror: Mirror, error: Exception | None, status: int) -> Reason | None:
    """Like `what_lacks`, but blames a missing first sync or an option that is off, if it can."""
    if status in (404, 409) and mirror.last_success_at is None:
        return Reason.NOT_FETCHED
    reason = what_lacks(error, status)
    if reason is Reason.NO_ASSET and not mirror.options.releases:
        return Reason.RELEASES_OFF
    if reason is Reason.NO_PULL and not mirror.options.pulls:
        return Reason.PULLS_OFF
    if reason is Reason.NO_LFS_OBJECT and not mirror.options.lfs:
        return Reason.LFS_OFF
    return reason
