"""Finds the revision that a request names, by GitHub's rules."""

from forge.records.mirrors import Mirror
from forge.store.revisions import Revision
from forge.web.api.lookup import find_revision
from forge.web.github_api.errors import Refusal


def revision(mirror: Mirror, name: str) -> Revision | None:
    """With no name, the default branch. `heads/NAME` and `tags/NAME` need no `refs/`."""
    found = find_revision(mirror, name)
    if found is None and name.startswith(("heads/", "tags/", "pull/")):
        return find_revision(mirror, f"refs/{name}")
    return found


def is_empty(mirror: Mirror) -> bool:
    return not (mirror.branch_count or mirror.tag_count)


def refuse_if_empty(mirror: Mirror) -> None:
    if is_empty(mirror):
        raise Refusal(409, "Git Repository is empty.")
