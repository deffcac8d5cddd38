"""Where the address of a raw file may once have led, for `forge pin` to look for its bytes."""

from collections.abc import Iterator

from forge.db import history
from forge.git import walks
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, TAGS
from forge.store.revisions import Revision
from forge.web.repository import Place, reading
from forge.web.site import site

MAX_EARLIER_VERSIONS = 200


def earlier_places(mirror: Mirror, ref_and_path: str, now: Place | None) -> Iterator[Place]:
    """The tips that the ref has left, and each change of the file on the way to a branch's tip."""
    left = _tips_left(mirror, ref_and_path)
    yield from left
    tips = [now, *left] if now else left
    for place in tips:
        if place.revision.kind == "branch":
            changes = walks.LogQuery([place.revision.commit_id], path=place.path)
            with reading(mirror) as reader:
                commit_ids = walks.log(reader.path, changes, 0, MAX_EARLIER_VERSIONS, reader.limits)
            yield from (Place(Revision(each, "commit", each), place.path) for each in commit_ids)


def _tips_left(mirror: Mirror, ref_and_path: str) -> list[Place]:
    """The ref may be gone, so any slash may be the one that ends its name."""
    is_full = ref_and_path.startswith((HEADS, TAGS))
    full_names = [ref_and_path] if is_full else [TAGS + ref_and_path, HEADS + ref_and_path]
    places = []
    with site().store.db.reading() as connection:
        for full_name in full_names:
            segments = full_name.split("/")
            for end in range(3, len(segments)):
                ref, path = "/".join(segments[:end]), "/".join(segments[end:])
                for tip in history.earlier_tips(connection, mirror.id, ref, MAX_EARLIER_VERSIONS):
                    if tip.kept and tip.commit:
                        revision = Revision(
                            tip.name, "tag" if tip.is_tag else "branch", tip.commit.id
                        )
                        places.append(Place(revision, path))
    return places
