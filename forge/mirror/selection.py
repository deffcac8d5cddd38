"""Decides which of an upstream's refs to follow, and when not to follow it at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from forge.base.errors import Cause, SyncError
from forge.git.remote import Listing
from forge.records.mirrors import MirrorOptions
from forge.records.refs import HEADS, TAGS

LARGE_SET = 20

_USUAL_DEFAULTS = ("main", "master", "trunk", "develop")


def under(refs: Mapping[str, str], prefix: str) -> dict[str, str]:
    """The refs of one namespace, by short name."""
    return {ref[len(prefix) :]: target for ref, target in refs.items() if ref.startswith(prefix)}


def passes(name: str, patterns: Sequence[str]) -> bool:
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    is_wanted = not wanted or any(fnmatchcase(name, pattern) for pattern in wanted)
    return is_wanted and not any(fnmatchcase(name, pattern) for pattern in unwanted)


def wanted_refs(listing: Listing, options: MirrorOptions) -> dict[str, str]:
    return {
        prefix + name: target
        for prefix, patterns in ((HEADS, options.branches), (TAGS, options.tags))
        for name, target in under(listing.refs, prefix).items()
        if not patterns or passes(name, patterns)
    }


def default_branch(listing: Listing, heads: Mapping[str, str], previous: str | None) -> str | None:
    """The upstream's own, or the best that exists when its HEAD is detached or dangles."""
    if listing.head_branch in heads:
        return listing.head_branch
    ranked = [name for name in (previous, *_USUAL_DEFAULTS, *sorted(heads)) if name in heads]
    at_head = (name for name in ranked if name and heads[name] == listing.head_id)
    return next(at_head, ranked[0] if ranked else None)


def without(
    listing: Listing, refused: set[str], served: Mapping[str, str], previous_default: str | None
) -> Listing:
    """A ref whose new tip was refused stays where it was served, or is left out if it is new."""
    if not refused:
        return listing
    refs = {ref: tip for ref, tip in listing.refs.items() if tip not in refused}
    refs |= {ref: served[ref] for ref in listing.refs.keys() - refs if ref in served}
    default = default_branch(listing, under(refs, HEADS), previous_default)
    return replace(listing, refs=refs, head_branch=default)


def refuse_mass_deletion(name: str, served: Mapping[str, str], wanted: Mapping[str, str]) -> None:
    if loss := _mass_deletion(served, wanted):
        raise SyncError(
            Cause.MASS_DELETION,
            f"this sync would delete {loss}, so nothing was changed; "
            f"if that is right, run: forge sync {name} --allow-deletions",
        )


def _mass_deletion(served: Mapping[str, str], wanted: Mapping[str, str]) -> str | None:
    if served and not served.keys() & wanted.keys():
        is_renamed = len(served) == 1 or set(served.values()) <= set(wanted.values())
        if not (wanted and is_renamed):
            return f"every ref ({len(served)})"
    if (heads := under(served, HEADS)) and not under(wanted, HEADS):
        return f"every branch ({len(heads)})"
    for prefix, noun in ((HEADS, "branches"), (TAGS, "tags"), ("", "refs")):
        before = under(served, prefix).keys()
        gone = before - under(wanted, prefix).keys()
        if len(before) >= LARGE_SET and 2 * len(gone) > len(before):
            return f"{len(gone)} of {len(before)} {noun}"
    return None
