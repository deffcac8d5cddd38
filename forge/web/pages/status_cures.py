"""The command that would mend each entry of the status page.

`{}` is the mirror's name. A word in capitals, such as URL, is for the operator to fill in.
"""

import shlex

from forge.base.errors import Cause
from forge.records.misses import MissedRepository, Reason
from forge.records.status import Trouble

MOST_GAPS = 3

_BY_CAUSE: dict[tuple[str, str | None], str] = {
    ("syncs", Cause.MASS_DELETION): "sync --allow-deletions {}",
    ("syncs", Cause.MISSING): "edit {} --upstream URL",
    ("syncs", Cause.DENIED): "edit {} --token-file FILE",
    ("pulls", Cause.DENIED): "edit {} --api-token-file FILE",
    ("releases", Cause.DENIED): "edit {} --api-token-file FILE",
}
_BY_KIND = {
    "checksums": "doctor --accept-checksums {}",
    "lfs_search": "doctor --repair {}",
    "vanished": "remove {}",
    # These have one command for the whole list, or none.
    **dict.fromkeys(("overdue", "owners", "warnings"), ""),
}
# Only for a mirror that is here: the name of a missing one is whatever a client sent.
_BY_REASON = {
    Reason.PULLS_OFF: "edit {} --pulls",
    Reason.RELEASES_OFF: "edit {} --releases",
    Reason.LFS_OFF: "edit {} --lfs",
    **dict.fromkeys(
        (Reason.NO_REF, Reason.NO_PULL, Reason.NO_ASSET, Reason.NOT_FETCHED), "sync {}"
    ),
}


def command(pattern: str, name: str) -> str:
    return f"forge {pattern.format(shlex.quote(name))}" if pattern else ""


def cures(kind: str, trouble: Trouble) -> list[str]:
    if kind == "gaps":
        return list(dict.fromkeys(gap.cure for gap in trouble.gaps[:MOST_GAPS] if gap.cure))
    pattern = _BY_CAUSE.get((kind, trouble.cause), _BY_KIND.get(kind, "sync {}"))
    return [command(pattern, trouble.name)] if pattern else []


def cure_of_miss(miss: MissedRepository) -> str:
    return command(_BY_REASON.get(miss.reason, ""), miss.repository)
