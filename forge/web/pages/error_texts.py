"""The title and the explanation of each error, in the visitor's language."""

from flask_babel import gettext as _
from werkzeug.http import HTTP_STATUS_CODES

from forge.base import errors
from forge.web.display.lfs_notes import explain_absence
from forge.web.pages.missing_refs import MissingRef
from forge.web.routing import request_path

LONGEST_NAME_SHOWN = 300


def explain(error: Exception, status: int) -> tuple[str, str]:
    return _explain_absent(error) or _explain_refusal(error) or _explain_status(status)


def _explain_absent(error: Exception) -> tuple[str, str] | None:
    """For what the site does not have, or does not have yet."""
    match error:
        case errors.NotFoundError():
            return _explain_missing(error.kind, error.name[:LONGEST_NAME_SHOWN])
        case errors.NoCommitError():
            return _("No commit behind this tag"), _(
                "The tag “%(name)s” points at a tree or a file, not at a commit.", name=error.name
            )
        case errors.AmbiguousIdError():
            return _("Commit not found"), _(
                "More than one commit starts with %(id)s. Give more digits.", id=error.prefix
            )
        case errors.IncompleteError():
            return _("This archive would be incomplete"), _explain_incomplete(error)
        case errors.NoLfsContentError():
            return _("This Git LFS file is not here"), explain_absence(error)
        case errors.NotFetchedError():
            retry = _("Try again in %(seconds)s s.", seconds=error.seconds)
            return _("This file is not here yet"), f"{_explain_not_fetched(error)} {retry}"
        case errors.DemandError():
            retry = _("Try again in %(seconds)s s.", seconds=error.seconds) if error.seconds else ""
            return _("This is not mirrored yet"), f"{_explain_demand(error)} {retry}".rstrip()
    return None


def _explain_refusal(error: Exception) -> tuple[str, str] | None:
    """For what the site has, but cannot or will not give."""
    match error:
        case errors.OverRateError():
            return _("Too many requests"), _(
                "You have asked for many new archives, blames or comparisons. "
                "Try again in %(seconds)s s.",
                seconds=error.seconds,
            )
        case errors.DiffLimitError():
            return _explain_status(422)[0], _explain_diff_limit(error)
        case errors.BadObjectError(reason="missing"):
            return _("This cannot be read"), _(
                "A commit, folder or file that this needs is missing from the mirror."
            )
        case errors.BadObjectError():
            return _("This cannot be read"), _(
                "A commit or folder that this needs is malformed. "
                "A folder's names may be out of order, repeated or forbidden."
            )
        case errors.BuildError():
            return _("The archive could not be built"), _explain_status(500)[1]
        case errors.UnarchivableError():
            return _("This commit cannot be archived"), _explain_unarchivable(error)
        case errors.DiskFullError():
            return _("The disk is full"), _("This server has run out of disk space.")
        case errors.CannotResumeError():
            return _("This download cannot be resumed"), _(
                "This address may have given another file before. Download it from the start."
            )
    return None


def _explain_demand(error: errors.DemandError) -> str:
    limit = error.limit
    return {
        "slow": _("It is still being fetched from the upstream."),
        "unattended": _(
            "It will be fetched from the upstream, but no sync or worker has begun on it."
        ),
        "unreachable": _("The upstream could not be reached."),
        "failed": _("It could not be fetched from the upstream. The operator can see the cause."),
        "rate": _("This site has made as many new mirrors as on_demand_rate allows."),
        "size": _("The repository is larger than on_demand_max_size, %(limit)s.", limit=limit),
        "disk": _("It does not fit in on_demand_disk, %(limit)s.", limit=limit),
    }[error.reason]


def _explain_not_fetched(error: errors.NotFetchedError) -> str:
    if error.reason == "unattended":
        return _("It will be fetched from the upstream, but no sync or worker has begun on it.")
    if error.reason == "slow":
        return _("It is still being fetched from the upstream.")
    if error.cause in (errors.Cause.UNREACHABLE, errors.Cause.TIMEOUT):
        return _("The upstream could not be reached.")
    if error.cause is errors.Cause.QUOTA:
        return _("The upstream's Git LFS quota is spent. It will be asked again later.")
    if error.cause in (errors.Cause.MISSING, errors.Cause.DENIED):
        return _("The upstream would not give it.")
    return _("It could not be fetched from the upstream. The operator can see the cause.")


def _explain_unarchivable(error: errors.UnarchivableError) -> str:
    detail = error.detail[:LONGEST_NAME_SHOWN]
    return {
        "paths": _("It has more than %(limit)s paths.", limit=detail),
        "path bytes": _("Its paths take more than %(limit)s bytes.", limit=detail),
        "size": _("Its files take more than %(limit)s bytes.", limit=detail),
        "depth": _("Its folders are nested more than %(limit)s deep.", limit=detail),
        "name": _("The path “%(path)s” is unsafe to unpack.", path=detail),
        "submodules": _("It has more than %(limit)s submodules.", limit=detail),
        "nesting": _("Its submodules are nested more than %(limit)s deep.", limit=detail),
    }[error.reason]


def _explain_incomplete(error: errors.IncompleteError) -> str:
    named = {"path": error.path[:LONGEST_NAME_SHOWN], "what": error.detail[:LONGEST_NAME_SHOWN]}
    pointers = _("Add include_lfs_blobs=false to the address to get pointers instead.")
    explanation = {
        "no address": _("The submodule “%(path)s” has no usable address in .gitmodules.", **named),
        "no mirror": _(
            "The submodule “%(path)s” is not mirrored here, or you may not see it. "
            "Its address is %(what)s.",
            **named,
        ),
        "no commit": _("The mirror of the submodule “%(path)s” lacks commit %(what)s.", **named),
        "no lfs": _("The mirror of the submodule “%(path)s” has no Git LFS content.", **named),
        "no object": _("The content of the Git LFS file “%(path)s” is not here.", **named),
    }[error.reason]
    return f"{explanation} {pointers}" if error.reason in ("no lfs", "no object") else explanation


def _explain_diff_limit(error: errors.DiffLimitError) -> str:
    limit = f"{error.limit:,}"
    return {
        "paths": _("It changes more than %(limit)s paths.", limit=limit),
        "depth": _("Its folders are nested more than %(limit)s deep.", limit=limit),
        "repeated bytes": _("It repeats more than %(limit)s bytes of files.", limit=limit),
        "patch bytes": _("The patch takes more than %(limit)s bytes.", limit=limit),
    }[error.reason]


def explain_ref(ref: MissingRef) -> tuple[str, str]:
    name = ref.name[:LONGEST_NAME_SHOWN]
    if ref.ref_type == "heads":
        return _("Branch not found"), _("This mirror has no branch named “%(name)s”.", name=name)
    return _explain_missing("tag" if ref.ref_type else "ref", name)


def _explain_missing(kind: str, name: str) -> tuple[str, str]:
    return {
        "mirror": (_("Mirror not found"), _("There is no mirror named “%(name)s”.", name=name)),
        "ref": (
            _("Branch or tag not found"),
            _("This mirror has no branch, tag or commit named “%(name)s”.", name=name),
        ),
        "tag": (_("Tag not found"), _("This mirror has no tag named “%(name)s”.", name=name)),
        "commit": (_("Commit not found"), _("This mirror has no commit “%(name)s”.", name=name)),
        "path": (_("Path not found"), _("There is no “%(name)s” in this commit.", name=name)),
        "checksum": (
            _("No file with this checksum"),
            _("This address has no file with the SHA-256 %(name)s.", name=name),
        ),
        "release": (
            _("Release not found"),
            _("This mirror has no release “%(name)s”.", name=name),
        ),
        "asset": (_("Asset not found"), _("This mirror has no asset “%(name)s”.", name=name)),
        "pull request": (
            _("Pull request not found"),
            _("This mirror has no pull request with the number %(name)s.", name=name),
        ),
    }[kind]


def _explain_status(status: int) -> tuple[str, str]:
    path = request_path()[:LONGEST_NAME_SHOWN]
    return {
        403: (_("Not allowed"), _("This form must be sent from this site's own page.")),
        404: (_("Page not found"), _("There is nothing at “%(path)s”.", path=path)),
        405: (_("Not allowed"), _("This forge is read-only.")),
        414: (_("The address is too long"), _("Check that it was pasted only once.")),
        422: (
            _("This is too large to show"),
            _("It would take more time or memory than one request may use. A clone has all of it."),
        ),
        500: (
            _("Something went wrong"),
            _("The cause is in the server's log. Trying again may help."),
        ),
        503: (_("The server is busy"), _("Please try again in a few seconds.")),
    }.get(status, (_("This request cannot be answered"), HTTP_STATUS_CODES[status]))
