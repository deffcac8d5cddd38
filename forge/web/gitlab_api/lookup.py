"""Finds the revision that a request names, or raises GitLab's 404 for it."""

from forge.records.mirrors import Mirror
from forge.store.revisions import Revision
from forge.web.api.lookup import find_revision
from forge.web.gitlab_api.errors import Missing


def revision(mirror: Mirror, name: str, noun: str = "Commit") -> Revision:
    """With no name, the default branch."""
    if found := find_revision(mirror, name):
        return found
    raise Missing(noun)
