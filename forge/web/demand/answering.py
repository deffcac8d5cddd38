"""Answers a request, as many times as it takes for what it lacks to be fetched."""

import time

from flask import current_app, g, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from forge.base.errors import ForgeError
from forge.records.demands import Want
from forge.web.access import is_operator
from forge.web.demand import needs
from forge.web.demand.waiting import fulfil
from forge.web.misses.asking import is_crawler, only_reads
from forge.web.site import site
from forge.web.transfers import go_import, pinned


def answer() -> ResponseReturnValue:
    """Routes the request and runs its view, in place of Flask's own dispatch."""
    if not _may_cause_a_fetch():
        return pinned.route_or_answer() or _from_view()
    deadline = time.monotonic() + site().store.settings.on_demand_wait
    tried: set[str] = set()  # each demand is made once, so the loop ends
    is_new_mirror = False
    while True:
        try:
            if response := pinned.route_or_answer():
                return response
            lacking = needs.before_view(is_new_mirror=is_new_mirror)
            wanted = [each for each in lacking if each.key not in tried]
            if not wanted:
                return _from_view()
        except (ForgeError, HTTPException) as error:
            wanted = [each for each in needs.after_error(error) if each.key not in tried]
            if not wanted:
                raise
        tried.update(each.key for each in wanted)
        is_new_mirror |= any(each.want is Want.MIRROR for each in wanted)
        fulfil(wanted, deadline, is_failing="mirror" in g and g.mirror.failure_count > 0)
        for name in ("mirror", "meaning", "address", "revision"):  # the next round finds them anew
            g.pop(name, None)


def _from_view() -> ResponseReturnValue:
    return go_import.answer_if_asked() or current_app.dispatch_request()


def _may_cause_a_fetch() -> bool:
    if not site().store.settings.on_demand or request.method == "HEAD":
        return False
    is_prefetch = "prefetch" in request.headers.get("Sec-Purpose", "")  # a browser's guess
    return only_reads() and not (is_prefetch or is_crawler() or is_operator())
