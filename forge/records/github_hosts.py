"""GitHub's other hosts, each of which is a view of the repositories on github.com."""

from typing import NamedTuple

from forge.records.hosts import Host

GITHUB = Host("github.com")
API_HOST = Host("api.github.com")
RAW_HOSTS = (Host("raw.githubusercontent.com"), Host("raw.github.com"))  # give LFS pointers
MEDIA_HOST = Host("media.githubusercontent.com")  # gives only Git LFS content


class FileHost(NamedTuple):
    before: list[str]  # the segments of its paths before OWNER/REPO
    view: list[str]  # the segments that forge's own address for the file has after OWNER/REPO


FILE_HOSTS = {
    Host("codeload.github.com"): FileHost([], []),
    **{host: FileHost([], ["raw"]) for host in RAW_HOSTS},
    MEDIA_HOST: FileHost(["media"], ["raw"]),
    Host("patch-diff.githubusercontent.com"): FileHost(["raw"], []),
}


def serves_githubs_files(hostname: str) -> bool:
    """Also true of hosts that forge has no view of, such as objects.githubusercontent.com."""
    return Host(hostname) in FILE_HOSTS or hostname.endswith(".githubusercontent.com")
