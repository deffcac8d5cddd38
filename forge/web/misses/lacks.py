"""Tells from a request's error what was lacking."""

from flask import g, request
from werkzeug.exceptions import NotFound

from forge.base import errors
from forge.records.misses import Reason
from forge.web.misses.asking import request_address
from forge.web.misses.targets import repository_of

OF_REFUSAL = {"rate": Reason.OVER_RATE, "size": Reason.TOO_LARGE, "disk": Reason.OVER_DISK}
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


def missing_repository(error: Exception | None) -> str | None:
    """The repository that the request names, if the error means that it has no mirror."""
    is_unknown = isinstance(error, errors.NotFoundError) and error.kind == "mirror"
    is_unrouted = "mirror" in g and not request.url_rule and isinstance(error, NotFound)
    if not (is_unknown or is_unrouted or isinstance(error, errors.DemandError)):
        return None
    repository = repository_of(request_address())
    # If a mirror was found, only a repository below its name can be missing, as
    # chromium/src/build is below chromium/src.
    shortest = len(g.meaning.spelling) + 1 if "mirror" in g else 1
    return repository if repository and len(repository.split("/")) >= shortest else None


def what_lacks(error: Exception | None, status: int) -> Reason | None:
    """What the request's mirror lacks. None if the request failed for another reason."""
    match error:
        case errors.DemandError():
            return OF_REFUSAL.get(error.reason, Reason.NOT_FETCHED)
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
