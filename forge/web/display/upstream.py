"""Where a mirror's upstream has its own pages, and which host's conventions they follow."""

from forge.records.addresses import Address, split_address
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind
from forge.web.urls import encode

# Stands for the host of an upstream that has no pages, so that `../../tags` can be resolved.
NO_HOST = "https://upstream.invalid"


def home_of(mirror: Mirror) -> str | None:
    return mirror.web_url or mirror.options.upstream.home


def home_or_stand_in(mirror: Mirror) -> str:
    return home_of(mirror) or f"{NO_HOST}/{encode(mirror.name)}"


def project_of(mirror: Mirror) -> Address:
    """The API gives the project's present address, which differs if it has been renamed."""
    return split_address(mirror.web_url) if mirror.web_url else mirror.options.upstream


def is_on_gitlab(mirror: Mirror) -> bool:
    if mirror.host_kind:
        return mirror.host_kind is HostKind.GITLAB
    return "gitlab" in project_of(mirror).host


def pull_sign(mirror: Mirror) -> str:
    return "!" if is_on_gitlab(mirror) else "#"
