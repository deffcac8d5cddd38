"""The README that a folder's page shows."""

from forge.git.trees import Entry
from forge.records.mirrors import Mirror
from forge.web.display.upstream import is_on_gitlab
from forge.web.pages.content import Content, content_of
from forge.web.repository import README_FOLDERS, Place, Reader, best_readme, find_readme


def readme_of(mirror: Mirror, place: Place, entries: list[Entry], reader: Reader) -> Content | None:
    """The top folder's may be in `.github` or `docs`, except on GitLab, which looks in neither."""
    if place.path or is_on_gitlab(mirror):
        readme = best_readme(entries)
    else:
        readme = find_readme(reader, place.revision, README_FOLDERS)
    if readme is None:
        return None
    content = content_of(mirror, place.revision, readme, reader, rendered=True)
    if content.link_target and content.link_target.kind == "file":
        return content_of(mirror, place.revision, content.link_target, reader, rendered=True)
    return content
