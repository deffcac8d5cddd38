"""Trees that git would not write but does fetch, and trees that are vast once expanded."""

import hashlib
import zlib

from tests.support.repos import raw

FILE, FOLDER = "100644", "40000"
ABSENT = "1" * 40


def write_object(repo, kind, content):
    """Writes a loose object without git, which would refuse some and be slow for thousands."""
    stored = b"%s %d\0%s" % (raw(kind), len(content), content)
    object_id = hashlib.sha1(stored).hexdigest()
    path = repo.path / "objects" / object_id[:2] / object_id[2:]
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(stored, 1))
    return object_id


def blob(repo, content):
    return write_object(repo, "blob", raw(content))


def tree(repo, entries):
    """Holds each (mode, name, object id) exactly as given, and in that order."""
    parts = (raw(f"{mode} {name}\0") + bytes.fromhex(target) for mode, name, target in entries)
    return write_object(repo, "tree", b"".join(parts))


def commit_tree(repo, branch, tree_id, parents=("main",)):
    options = [word for parent in parents for word in ("-p", parent)]
    commit_id = repo.git("commit-tree", *options, "-m", f"The tree of {branch}", tree_id)
    repo.set(f"refs/heads/{branch}", commit_id)
    return commit_id


def repeating_tree(repo, *, width=10, levels=9, content="x\n"):
    """`width ** levels` files in `levels + 1` objects: by default, a billion of them.

    With `content=None` the last level holds empty folders, so there is no file at all.
    """
    mode, inner = (FOLDER, tree(repo, [])) if content is None else (FILE, blob(repo, content))
    names = sorted(f"n{number}" for number in range(width))
    for _ in range(levels):
        mode, inner = FOLDER, tree(repo, [(mode, name, inner) for name in names])
    return inner


def deep_tree(repo, levels=5000, content="deep\n"):
    """One file, `d/d/.../f`, under that many folders."""
    inner = tree(repo, [(FILE, "f", blob(repo, content))])
    for _ in range(levels):
        inner = tree(repo, [(FOLDER, "d", inner)])
    return inner


def malformed_trees(repo):
    """By a name for the fault. Each also has an ordinary file `f`."""
    text, other = blob(repo, "one\ntwo\n"), blob(repo, "other\n")
    plain = (FILE, "f", text)
    folder = tree(repo, [plain])
    faults = {
        "dot": [(FOLDER, ".", folder), plain],
        "dot-dot": [(FOLDER, "..", folder), plain],
        "dot-dot-file": [(FILE, "..", other), plain],
        "dot-git": [(FOLDER, ".git", folder), plain],
        "slash": [(FILE, "a/b", other), plain],
        "absolute": [(FILE, "/a", other), plain],
        "duplicate": [plain, (FILE, "f", other)],
        "file-and-folder": [plain, (FOLDER, "f", folder)],
        "unsorted": [(FILE, "z", other), plain, (FILE, "a", other)],
        "padded-mode": [("040000", "a", folder), plain],
        "odd-mode": [("100666", "a", other), plain],
        "unknown-mode": [("0", "a", ABSENT), plain],
    }
    return {name: tree(repo, entries) for name, entries in faults.items()}


def unreadable_trees(repo):
    """Git refuses to send these, so a test writes them into a mirror's own repository."""
    text = blob(repo, "one\ntwo\n")
    faults = {
        "empty-name": (FILE, "", text),
        "bad-mode": ("100699", "a", text),
        "file-as-folder": (FOLDER, "a", text),
        "folder-as-file": (FILE, "a", tree(repo, [(FILE, "f", text)])),
        "missing-file": (FILE, "a", ABSENT),
        "missing-folder": (FOLDER, "a", ABSENT),
    }
    trees = {name: tree(repo, [entry, (FILE, "f", text)]) for name, entry in faults.items()}
    return trees | {"cut": write_object(repo, "tree", b"100644 f\0abc"), "missing-top": ABSENT}
