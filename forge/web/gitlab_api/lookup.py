"""Finds the revision that a request names, or raises GitLab's 404 for it."""

from forge.base.errors import AmbiguousIdError, NoCommitError, NotFoundError
from forge.records.mirrors import Mirror
from forge.store import revisions
from forge.store.revisions import Revision
from forge.web import arguments
from forge.web.gitlab_api.errors import Missing
from forge.web.site import site


def revision(mirror: Mirror, name: str, noun: str = "Commit") -> Revision:
    """With no name, the default branch."""
    try:
        if not name:
            return revisions.default_revision(site().store, mirror)
        return revisions.resolve(site().store, mirror, name, arguments.ref_type())
    except (NotFoundError, NoCommitError, AmbiguousIdError):
        raise Missing(noun) from None
