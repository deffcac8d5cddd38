"""Works out which archive the end of a GitLab-shaped or GitHub-shaped URL stands for."""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from forge.archives import naming
from forge.archives.formats import Format
from forge.archives.spec import Archive, Shape
from forge.base.errors import NoCommitError, NotFoundError
from forge.base.text import to_bytes
from forge.git.trees import find_entry
from forge.records.mirrors import Mirror
from forge.store import revisions
from forge.store.folder import Store
from forge.store.revisions import RefType, Revision

GITHUB_FORMATS = (Format.TAR_GZ, Format.ZIP)


class Style(Enum):
    GITLAB = auto()  # REF or REF/NAME; the name only chooses between two stems
    GITLAB_API = auto()  # REF, or nothing for the default branch
    GITHUB = auto()  # REF or REF/NAME; the name only tells the client what to call the file
    GITHUB_LEGACY = auto()  # the same, for /tarball and /zipball

    @property
    def shape(self) -> Shape:
        return Shape.GITHUB if self in (Style.GITHUB, Style.GITHUB_LEGACY) else Shape.GITLAB


@dataclass(frozen=True)
class ArchiveAddress:
    """What a URL asks for, before its ref is looked up."""

    style: Style
    ref_and_name: str
    format: Format
    ref_type: RefType = None
    path: str = ""  # with no slash at either end
    with_submodules: bool = False
    with_lfs: bool | None = None  # None leaves it to the shape

    @property
    def wants_lfs(self) -> bool:
        """GitLab packs the content of Git LFS files, and GitHub their pointers."""
        return self.style.shape is Shape.GITLAB if self.with_lfs is None else self.with_lfs


class Meaning(NamedTuple):
    """One meaning of an address's `REF/NAME`."""

    revision: Revision
    name: str = ""
    prefix: str = ""  # `tags/` or `heads/`, which GitHub leaves in the stem


def current_archive(store: Store, mirror: Mirror, address: ArchiveAddress) -> Archive:
    archive = archive_for(mirror, address, current_meaning(store, mirror, address))
    require_path(store, archive)
    return archive


def require_path(store: Store, archive: Archive) -> None:
    if archive.path:
        with store.looking_up(archive.mirror_id) as repository:
            find_entry(repository, archive.commit_id, archive.path)


def current_meaning(store: Store, mirror: Mirror, address: ArchiveAddress) -> Meaning:
    typed, ref_type = address.ref_and_name, address.ref_type
    if address.style is Style.GITLAB_API:
        if not typed:
            return Meaning(revisions.default_revision(store, mirror))
        return Meaning(revisions.resolve(store, mirror, typed, ref_type))
    if address.style is Style.GITLAB:
        revision, name = revisions.split_ref(store, mirror, typed, ref_type, most=1)
        if revision.kind == "branch" and revision.name == typed and not ref_type:
            return _linked_tag(store, mirror, typed) or Meaning(revision, name)
        return Meaning(revision, name)
    revision, name = revisions.split_github_ref(store, mirror, typed, most=1)
    spelled = typed.removesuffix(f"/{name}") if name else typed
    prefix = spelled.removesuffix(revision.name)
    return Meaning(revision, name, prefix if prefix in ("tags/", "heads/") else "")


def _linked_tag(store: Store, mirror: Mirror, ref_and_name: str) -> Meaning | None:
    """A branch named `v1/p-v1` must not take over the address that pins the tag `v1`."""
    ref, _, name = ref_and_name.rpartition("/")
    if not _is_plain_name(name, mirror.archive_name, ref):
        return None
    with suppress(NotFoundError, NoCommitError):
        if (tag := revisions.resolve(store, mirror, ref, "tags")).kind == "tag":
            return Meaning(tag, name)
    return None


def archive_for(
    mirror: Mirror,
    address: ArchiveAddress,
    meaning: Meaning,
    project: str | None = None,
    dashed: re.Pattern[str] = naming.PUNCTUATION,
) -> Archive:
    """`project` and `dashed` are given only to try another naming than today's."""
    revision, shape = meaning.revision, address.style.shape
    stem = naming.unpackable(_stem(address.style, meaning, project or mirror.archive_name, dashed))
    if address.path:
        stem = naming.unpackable(f"{stem}-{address.path.replace('/', '-')}")
    is_branch = revision.kind == "branch"
    if is_branch and address.format is Format.ZIP:
        # One bad byte in a zip entry's name makes readers take all of it for a legacy encoding.
        stem = naming.unpackable(to_bytes(stem).decode("utf-8", "replace"))
    # Recipes do pin branches at GitHub's addresses, so those get GitHub's bytes.
    is_githubs = shape is Shape.GITHUB and address.format in GITHUB_FORMATS
    return Archive(
        mirror_id=mirror.id,
        commit_id=revision.commit_id,
        stem=stem,
        format=address.format,
        shape=shape,
        kind=revision.kind,
        is_fast=is_branch and (address.with_submodules or not is_githubs),
        path=address.path,
        with_submodules=address.with_submodules,
        with_lfs=address.wants_lfs and mirror.options.lfs,
        ref=revision.name,
    )


def _stem(style: Style, meaning: Meaning, project: str, dashed: re.Pattern[str]) -> str:
    revision = meaning.revision
    if style is Style.GITHUB_LEGACY:
        return naming.github_legacy_stem(project, revision.tag_id or revision.commit_id)
    if style is Style.GITHUB:
        is_by_id = revision.kind == "commit" or revision.is_head
        label = revision.commit_id if is_by_id else meaning.prefix + revision.name
        return naming.github_stem(project, label, dashed)
    if style is Style.GITLAB and revision.name.lower() == revision.commit_id:
        return naming.gitlab_stem(project, revision.commit_id)
    stem = naming.gitlab_stem(project, revision.name)
    is_plain = style is Style.GITLAB and _is_plain_name(meaning.name, project, revision.name)
    return stem if is_plain else f"{stem}-{revision.commit_id}"


def _is_plain_name(name: str, project: str, ref: str) -> bool:
    """The project's part of `P-R` may come in any case, as it may earlier in the URL."""
    stem, length = naming.gitlab_stem(project, ref), len(naming.gitlab_stem(project, ""))
    return name[:length].lower() == stem[:length].lower() and name[length:] == stem[length:]


def tag_archive(mirror: Mirror, tag: Revision, archive_format: Format, shape: Shape) -> Archive:
    """The archive behind the link that a tag's page shows."""
    style = Style.GITHUB if shape is Shape.GITHUB else Style.GITLAB
    meaning = Meaning(tag, naming.gitlab_stem(mirror.archive_name, tag.name))
    return archive_for(mirror, ArchiveAddress(style, tag.name, archive_format), meaning)
