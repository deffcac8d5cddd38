"""Asks an owner's host for its repositories, with the owner's token."""

from contextlib import closing
from dataclasses import replace
from functools import partial

from forge.base.errors import Cause, InvalidInputError, SyncError
from forge.git.transport import Login
from forge.mirror import logins
from forge.mirror.owners.declared import read_owners
from forge.mirror.owners.options import inherited_choices
from forge.mirror.progress import Progress, Report
from forge.records.owners import Listed, OwnerOptions
from forge.store.folder import Store
from forge.upstreams.budget import Budget
from forge.upstreams.client import Client
from forge.upstreams.owner_listing import list_repositories
from forge.upstreams.owners import api_of


def read_listing(store: Store, options: OwnerOptions, report: Report) -> list[Listed]:
    choices, address = inherited_choices(options), options.address
    api = api_of(address, options.api, choices.api_url or "")
    credential = choices.api_credential or (choices.credential if api.is_host_of(address) else None)
    token = logins.login_for(store, credential, Login()).password
    if not token.isascii():
        raise InvalidInputError("the API's token holds characters that are not ASCII")
    # One edit of forge.toml can give an owner a new host and its credential a new token.
    if options.is_declared and read_owners(store.settings.config_file).get(options.key) != options:
        raise SyncError(Cause.OTHER, "forge.toml has changed; the next sync will follow it")
    budget = Budget(store, api.root, token)
    with closing(Client(replace(api, token=token), budget, options.url, None)) as client:
        on_page = partial(report, Progress("Listing repositories", on_upstream=True))
        listed = list_repositories(client, options.api, on_page)
    budget.note_progress()
    return listed
