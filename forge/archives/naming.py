"""The stem, which names both the downloaded file and its top folder, as each host chooses it."""

import hashlib
import re

from forge.base.text import to_bytes
from forge.records.refs import HEADS, TAGS

_MAX_FOLDER_BYTES = 255

# What GitHub turns into one dash, in a ref's name. No published checksum shows what it does with
# letters outside ASCII, so those stay as they always have here, and `forge pin` tries both ways.
PUNCTUATION = re.compile(r"[^\w.\x80-\U0010ffff]+", re.ASCII)
PUNCTUATION_AND_NON_ASCII = re.compile(r"[^\w.]+", re.ASCII)
PUNCTUATION_OF_FORMAT_3 = re.compile("[-/+]+")


def _project(mirror_name: str) -> str:
    return mirror_name.rpartition("/")[2]


def gitlab_stem(mirror_name: str, ref: str) -> str:
    """`P-R`: the name that GitLab's pages link."""
    short = ref.removeprefix(TAGS if ref.startswith(TAGS) else HEADS)
    return f"{_project(mirror_name)}-{short.replace('/', '-')}"


def github_stem(mirror_name: str, ref: str, dashed: re.Pattern[str] = PUNCTUATION) -> str:
    version = re.sub("^[vV](?=[0-9])", "", ref)
    return f"{_project(mirror_name)}-{dashed.sub('-', version)}"


def github_legacy_stem(mirror_name: str, object_id: str) -> str:
    """`OWNER-REPO-SHA7`, for /tarball and /zipball. An annotated tag gives its own id."""
    return "-".join([*mirror_name.split("/")[-2:], object_id[:7]])


def unpackable(stem: str) -> str:
    """The stem, cut short if no file system could hold a folder of that name."""
    raw = to_bytes(stem)
    if len(raw) <= _MAX_FOLDER_BYTES:
        return stem
    return f"{raw[:200].decode('utf-8', 'ignore')}-{hashlib.sha256(raw).hexdigest()[:12]}"
