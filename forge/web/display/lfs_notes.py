"""What pages say about Git LFS content that a mirror lacks."""

from flask import request
from flask_babel import gettext as _
from flask_babel import ngettext

from forge.base.errors import Cause, NoLfsContentError
from forge.records.mirrors import Mirror
from forge.store import lfs
from forge.web.site import site

# Only these blueprints' pages tell of failed fetches, because finding out takes a count of rows.
_WITH_TROUBLE = ("tree", "history")


def explain_absence(absence: NoLfsContentError) -> str:
    """Why the content is not here, and what would bring it."""
    if absence.reason == "failed":
        return _explain_cause(absence.cause)
    if absence.cause:
        retry = _("Opening the raw file tries again.")
        return f"{_explain_cause(absence.cause)} {retry}"
    return {
        "off": _("This mirror has only the pointer. Its operator can add the content with --lfs."),
        "unsearched": _("The content can be had after this mirror's next sync."),
        "unknown": _("No sync of this mirror has found this pointer, so it is not fetched."),
        "unexported": _("The content was in no export that this site has imported."),
        "unfetched": _("The content has not been fetched yet. Opening the raw file fetches it."),
    }[absence.reason]


def _explain_cause(cause: Cause | None) -> str:
    match cause:
        case Cause.MISSING:
            return _("The upstream does not have the content.")
        case Cause.TOO_LARGE:
            return _("The content is over this site's limit on size, which the operator can raise.")
        case Cause.QUOTA:
            return _("The upstream's Git LFS quota is spent. It will be asked again later.")
        case Cause.DENIED:
            return _("The upstream refused access.")
        case Cause.UNREACHABLE | Cause.TIMEOUT:
            return _("The upstream could not be reached.")
        case Cause.DISK_FULL:
            return _("This server has run out of disk space.")
    return _("It could not be fetched from the upstream. The operator can see the cause.")


def lfs_trouble(mirror: Mirror) -> tuple[str, str] | None:
    """A headline and a cause, if the mirror's last fetches of objects failed."""
    if not (mirror.options.lfs and request.blueprint in _WITH_TROUBLE):
        return None
    with site().store.db.reading() as connection:
        state = lfs.state_of(connection, mirror.id)
    if state.index_error:
        return _("Git LFS content may be missing."), _("The operator can see the cause.")
    if not state.failing:
        return None
    headline = ngettext(
        "%(num)s Git LFS file could not be fetched.",
        "%(num)s Git LFS files could not be fetched.",
        state.failing,
    )
    return headline, _explain_cause(state.cause)
