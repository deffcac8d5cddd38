"""Works out which archive the end of a GitLab-shaped or GitHub-shaped URL stands for."""

from contextlib import suppress
from dataclasses import replace

from forge.archives import naming
from forge.archives.formats import Format
from forge.archives.spec import Archive, Shape
from forge.base.errors import NoCommitError, NotFoundError
from forge.git.trees import find_entry
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.store.revisions import RefType, Revision, resolve, split_ref


def gitlab_archive(
    store: Store,
    mirror: Mirror,
    ref_and_name: str,
    archive_format: Format,
    ref_type: RefType = None,
    path: str = "",
) -> Archive:
    """`REF/NAME` or `REF`. The name only chooses between two stems, and is never echoed."""
    revision, name = split_ref(store, mirror, ref_and_name, ref_type, most=1)
    if revision.kind == "branch" and revision.name == ref_and_name and not ref_type:
        revision, name = _linked_tag(store, mirror, ref_and_name) or (revision, name)
    stem = naming.gitlab_stem(mirror.name, revision.name)
    if revision.name.lower() == revision.commit_id:
        stem = naming.gitlab_stem(mirror.name, revision.commit_id)
    elif not _is_plain_name(name, stem, mirror):
        stem += f"-{revision.commit_id}"
    return _limited_to(
        store, path, archive_of(mirror, revision, stem, archive_format, Shape.GITLAB)
    )


def _linked_tag(store: Store, mirror: Mirror, ref_and_name: str) -> tuple[Revision, str] | None:
    """A branch named `v1/p-v1` must not take over the address that pins the tag `v1`."""
    ref, _, name = ref_and_name.rpartition("/")
    if not _is_plain_name(name, naming.gitlab_stem(mirror.name, ref), mirror):
        return None
    with suppress(NotFoundError, NoCommitError):
        if (tag := resolve(store, mirror, ref, "tags")).kind == "tag":
            return tag, name
    return None


def api_archive(
    store: Store, mirror: Mirror, revision: Revision, archive_format: Format, path: str
) -> Archive:
    stem = f"{naming.gitlab_stem(mirror.name, revision.name)}-{revision.commit_id}"
    return _limited_to(
        store, path, archive_of(mirror, revision, stem, archive_format, Shape.GITLAB)
    )


def _is_plain_name(name: str, stem: str, mirror: Mirror) -> bool:
    """The mirror's part of `P-R` may come in any case, as it may earlier in the URL."""
    length = len(naming.gitlab_stem(mirror.name, ""))
    return name[:length].lower() == stem[:length].lower() and name[length:] == stem[length:]


def github_archive(
    store: Store, mirror: Mirror, ref_and_name: str, archive_format: Format
) -> Archive:
    """`REF`, or `REF/any-name`, where the name only tells the client what to call the file."""
    revision, _ = split_ref(store, mirror, ref_and_name, most=1)
    label = revision.commit_id if revision.kind == "commit" else revision.name
    stem = naming.github_stem(mirror.name, label)
    return archive_of(mirror, revision, stem, archive_format, Shape.GITHUB)


def github_legacy_archive(
    store: Store, mirror: Mirror, ref: str, archive_format: Format
) -> Archive:
    revision, _ = split_ref(store, mirror, ref, most=1)
    stem = naming.github_legacy_stem(mirror.name, revision.tag_id or revision.commit_id)
    return archive_of(mirror, revision, stem, archive_format, Shape.GITHUB)


def tag_archive(mirror: Mirror, tag: Revision, archive_format: Format, shape: Shape) -> Archive:
    """The archive behind the link that a tag's page shows."""
    stem_of = naming.github_stem if shape is Shape.GITHUB else naming.gitlab_stem
    return archive_of(mirror, tag, stem_of(mirror.name, tag.name), archive_format, shape)


def archive_of(
    mirror: Mirror, revision: Revision, stem: str, archive_format: Format, shape: Shape
) -> Archive:
    stem = naming.unpackable(stem)
    return Archive(
        mirror.id, revision.commit_id, stem, archive_format, shape, revision.kind, ref=revision.name
    )


def _limited_to(store: Store, path: str, archive: Archive) -> Archive:
    if not (path := path.strip("/")):
        return archive
    with store.looking_up(archive.mirror_id) as repository:
        find_entry(repository, archive.commit_id, path)
    stem = naming.unpackable(f"{archive.stem}-{path.replace('/', '-')}")
    return replace(archive, stem=stem, path=path)
