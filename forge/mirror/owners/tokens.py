"""Hands an owner's new token to the mirrors that inherited its old one."""

from collections.abc import Iterable
from dataclasses import replace

from forge.db import mirrors
from forge.db.owners import repositories
from forge.mirror import editing, logins
from forge.records.mirrors import Mirror
from forge.records.owners import OwnerOptions
from forge.store.folder import Store


def pass_new_tokens_on(store: Store, old: OwnerOptions, new: OwnerOptions) -> None:
    """Only where a token would go to the same host as the owner's own requests."""
    pairs = ((old.inherited.get(key), new.inherited.get(key)) for key in logins.CREDENTIAL_KEYS)
    successors = {before: after for before, after in pairs if before and after and before != after}
    api_url = new.inherited.get("api_url")
    if not successors or api_url != old.inherited.get("api_url"):
        return
    for mirror in _held_by(store, new):
        options = mirror.options
        if options.upstream.origin == new.address.origin and options.api_url in (None, api_url):
            options = replace(
                options,
                credential=successors.get(options.credential, options.credential),
                api_credential=successors.get(options.api_credential, options.api_credential),
            )
            if options != mirror.options:
                editing.set_options(store, mirror, options)


def withdraw_reused_tokens(store: Store, old: OwnerOptions, others: Iterable[OwnerOptions]) -> None:
    """For an owner that is dropped, while its credential's name passes to one on another host."""
    elsewhere = (each for each in others if each.address.hostname != old.address.hostname)
    reused = {each.inherited.get(key) for each in elsewhere for key in logins.CREDENTIAL_KEYS}
    for mirror in _held_by(store, old):
        options = mirror.options
        options = replace(
            options,
            credential=None if options.credential in reused else options.credential,
            api_credential=None if options.api_credential in reused else options.api_credential,
        )
        editing.set_options(store, mirror, options)


def _held_by(store: Store, owner: OwnerOptions) -> list[Mirror]:
    with store.db.reading() as connection:
        holders = {each.holder_id for each in repositories.of(connection, owner.key).values()}
        return [mirror for mirror in mirrors.every(connection) if mirror.id in holders]
