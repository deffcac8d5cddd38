"""Finds what a request names, and says in GitLab's words what is missing."""

from forge import refs
from forge.errors import AmbiguousIdError, NoCommitError, NotFoundError
from forge.records import Mirror
from forge.refs import Revision
from forge.web import arguments
from forge.web.api.errors import Missing
from forge.web.site import site


def revision(mirror: Mirror, name: str, noun: str = "Commit") -> Revision:
    """With no name, the default branch."""
    try:
        if not name:
            return refs.default_revision(site().store, mirror)
        return refs.resolve(site().store, mirror, name, arguments.ref_type())
    except (NotFoundError, NoCommitError, AmbiguousIdError):
        raise Missing(noun) from None
