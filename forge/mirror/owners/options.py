"""Checks an owner's options, and derives those of its new mirrors."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from forge.base.errors import InvalidInputError
from forge.base.text import fold
from forge.mirror.registry import Choices
from forge.mirror.selection import passes
from forge.records.owners import Listed, OwnerApi, OwnerOptions
from forge.upstreams.address import Upstream
from forge.upstreams.owners import api_of, parse_owner

_FOR_ONE_MIRROR = {
    "description": "--description",
    "aliases": "--alias",
    "dropped_aliases": "--no-alias",
    "lfs_url": "--lfs-url",
}


def owner_options(typed: str, choices: Choices, selection: Mapping[str, Any]) -> OwnerOptions:
    """`selection` may hold `include`, `exclude`, `forks` and `archived`."""
    for name, flag in _FOR_ONE_MIRROR.items():
        if getattr(choices, name):
            raise InvalidInputError(f"{flag} is for one mirror, not for all of an owner's")
    if (choices.credential or "").startswith("ssh_key:"):
        raise InvalidInputError("an owner is read over HTTP, so give a token, not --ssh-key")
    address, kind = parse_owner(typed, choices.api, choices.api_url or "")
    if kind is OwnerApi.GITEA and (choices.releases or choices.assets):
        raise InvalidInputError("releases come from the API of GitHub or GitLab, not Gitea's")
    inherited = {
        name: list(value) if isinstance(value, tuple) else value  # as JSON will give it back
        for name, value in asdict(replace(choices, api=None)).items()
        if value
    }
    if choices.releases is False:  # which overrules what `assets` implies
        inherited["releases"] = False
    options = OwnerOptions(address.url, kind, inherited=inherited, **selection)
    sample = Upstream(f"{address.url}/sample", "sample")
    choices_for(options, with_login=True).for_new_mirror(sample)  # refuses options that conflict
    return options


def inherited_choices(options: OwnerOptions) -> Choices:
    given: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in options.inherited.items()
    }
    return Choices(**given)


def choices_for(options: OwnerOptions, *, with_login: bool) -> Choices:
    """What is fetched with a login is private. Without one, the token still serves the API."""
    choices, address = inherited_choices(options), options.address
    imports = bool(
        choices.pulls or choices.releases or (choices.assets and choices.releases is None)
    )
    # A mirror refuses API options that it has no use for. On a public host a token always has
    # one: it serves to learn the true name.
    if options.api is OwnerApi.GITEA or not (imports or address.public_host):
        choices = replace(choices, api_url=None, api_credential=None)
    elif imports:
        choices = replace(choices, api=options.api)
    else:
        choices = replace(choices, api_url=None)
    if with_login:
        return replace(choices, private=True)
    api = api_of(address, options.api, choices.api_url or "") if choices.api else None
    is_api_on_own_host = api.is_host_of(address) if api else bool(address.public_host)
    if is_api_on_own_host:
        choices = replace(choices, api_credential=choices.api_credential or choices.credential)
    return replace(choices, credential=None)


def is_wanted(options: OwnerOptions, listed: Listed, own_name: str) -> bool:
    """`own_name` is its path below the owner."""
    patterns = [*options.include, *(f"!{pattern}" for pattern in options.exclude)]
    return (
        (options.forks or not listed.is_fork)
        and (options.archived or not listed.is_archived)
        and passes(fold(own_name), [fold(pattern) for pattern in patterns])
    )
