"""Finds the secrets that a mirror needs. The database holds only where to look for them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from forge.base import disk
from forge.base.errors import Cause, InvalidInputError, SyncError
from forge.base.text import fold
from forge.config import values
from forge.config.credentials import Credential, read_credentials
from forge.config.files import read_secret
from forge.config.settings import read_config
from forge.db.submodules import states as submodule_states
from forge.git.transport import Login
from forge.mirror.names import clean_name
from forge.records.addresses import Address, AddressKind, split_address
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.address import parse_upstream
from forge.upstreams.api import Api, clean_api_url, known_api

# GitHub, GitLab and Gitea take a token with any user name, but git wants one.
_TOKEN_USERNAME = "oauth2"

CREDENTIAL_KEYS = ("credential", "api_credential")  # of a mirror in forge.toml


def reference(kind: str, value: str) -> str:
    """The stored form of a credential: `name`, or a field of `Credential`, and its value."""
    return f"{kind}:{value}"


def relative_to(data_dir: Path, credential: str | None) -> str | None:
    """The same credential, with a file inside the data folder named from there."""
    kind, _, value = (credential or "").partition(":")
    if kind in ("token_file", "ssh_key") and (file := Path(value)).is_absolute():
        file = file.parent.resolve() / file.name
        if file.is_relative_to(data_dir.resolve()):
            return reference(kind, str(file.relative_to(data_dir.resolve())))
    return credential


def login_for(store: Store, credential: str | None, typed: Login) -> Login:
    """Joins a credential with the user name and password that were typed into the URL."""
    if credential is None:
        return typed
    source = _look_up(store, credential)
    token = _token(store, source)
    return Login(
        username=source.username or typed.username or (_TOKEN_USERNAME if token else ""),
        password=token or typed.password,
        ssh_key=_existing_file(store, source.ssh_key),
        known_hosts=_existing_file(store, source.known_hosts),
    )


def refuse_if_imported(mirror: Mirror) -> None:
    if mirror.is_imported:
        raise SyncError(Cause.MISSING, f"{mirror.name} is imported, so it never asks its upstream")


def upstream_login(store: Store, mirror: Mirror) -> Login:
    """Whatever talks to an upstream over git or Git LFS asks for this first."""
    refuse_if_imported(mirror)
    login = login_for(store, mirror.options.credential, typed_login(store, mirror))
    _refuse_if_moved(store, mirror, mirror.options.credential)
    _refuse_if_parent_moved(store, mirror)
    return login


def _refuse_if_parent_moved(store: Store, mirror: Mirror) -> None:
    """A submodule's mirror shares its parent's credential, which may now be for another host."""
    if not (credential := mirror.options.credential):
        return
    with store.db.reading() as connection:
        parent = submodule_states.added_by(connection, mirror.id)
    if parent and parent.options.credential == credential:
        _refuse_if_moved(store, parent, credential)
        if parent.options.upstream.origin != mirror.options.upstream.origin:
            raise SyncError(
                Cause.OTHER,
                f"its login is that of {parent.name}, which has moved to another host; "
                f"give it a new upstream or login with `forge edit {mirror.name}`",
            )


def api_with_token(store: Store, mirror: Mirror) -> Api | None:
    """The API's own token, or else the upstream's, if the API is on the upstream's host."""
    refuse_if_imported(mirror)
    options = mirror.options
    api = known_api(options, mirror.archive_name)
    if api and options.api_credential:
        token = _token(store, _look_up(store, options.api_credential))
        _refuse_if_moved(store, mirror, options.api_credential)
    elif api and api.is_host_of(options.upstream):
        login = upstream_login(store, mirror)
        token = login.password or login.username  # `https://TOKEN@host` is common
    else:
        return api
    if not token.isascii():
        raise InvalidInputError("the API's token holds characters that are not ASCII")
    return replace(api, token=token)


def _refuse_if_moved(store: Store, mirror: Mirror, credential: str | None) -> None:
    """One edit of forge.toml can give a mirror a new host and its named credential a new token.

    Until that edit is applied, `mirror` still has the old host. Call this after reading the token.
    """
    kind, _, name = (credential or "").partition(":")
    config_file, options = store.settings.config_file, mirror.options
    tables = read_config(config_file).get("mirrors") if kind == "name" else None
    if not isinstance(tables, list):
        return
    known = options.upstream.origin, split_address(options.api_url or "").origin
    for table in tables:
        if _declared_origins(table, name, mirror, config_file.parent) not in (None, known):
            message = f"{config_file} now names another host; the next sync will use it"
            raise SyncError(Cause.OTHER, message)


def _declared_origins(
    table: object, credential_name: str, mirror: Mirror, folder: Path
) -> tuple[str, str] | None:
    """Of the upstream and the API, if this table declares that mirror with that credential."""
    if not isinstance(table, dict):
        return None
    if credential_name in (str(table.get(key)).strip() for key in CREDENTIAL_KEYS):
        with suppress(InvalidInputError, ValueError):  # a file with a mistake is not applied
            upstream = parse_upstream(str(table.get("upstream")), folder)
            # The mirror's name is among the aliases while a rename waits to be applied.
            others = values.patterns(table.get("aliases", table.get("alias", [])))
            names = (str(table.get("name", upstream.default_name)), *others)
            if fold(mirror.name) in (fold(clean_name(name)) for name in names):
                api = split_address(clean_api_url(table.get("api_url", "")))
                return upstream.address.origin, api.origin
    return None


def _look_up(store: Store, credential: str) -> Credential:
    kind, _, value = credential.partition(":")
    if kind != "name":
        return Credential(**{kind: value})
    named = read_credentials(store.settings.config_file)
    if value not in named:
        raise InvalidInputError(f"{store.settings.config_file} has no [credentials.{value}]")
    return named[value]


def _token(store: Store, source: Credential) -> str:
    if file := _existing_file(store, source.token_file):
        return read_secret(file)
    token = os.environ.get(source.token_env, "").strip()
    if source.token_env and not (token and token.isprintable()):
        if re.fullmatch("[A-Z_][A-Z0-9_]*", source.token_env):
            raise InvalidInputError(f"the variable {source.token_env} is not set to a token")
        # Not echoed, since it may be the token itself.
        raise InvalidInputError("the token's variable is not set; give its name, not its value")
    return token


def _existing_file(store: Store, typed: str) -> Path | None:
    if not typed:
        return None
    file = store.settings.path(typed)
    if not file.is_file():
        raise InvalidInputError(f"the credential's file {file} does not exist")
    return file


class _Saved(msgspec.Struct):
    """The file `secrets/ID`."""

    username: str
    password: str
    origin: str | None = None  # files written before format 4 have none


def typed_login(store: Store, mirror: Mirror) -> Login:
    """Empty if it is for another host, as when the mirror was edited after `mirror` was read."""
    file = store.secret(mirror.id)
    try:
        saved = msgspec.json.decode(file.read_bytes(), type=_Saved)
    except FileNotFoundError:
        return Login()
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidInputError(
            f"{store.shown(file)} is damaged; delete it, and give the login again with `forge edit`"
        ) from None
    is_for_this_host = saved.origin in (None, mirror.options.upstream.origin)
    return Login(saved.username, saved.password) if is_for_this_host else Login()


def has_login(store: Store, mirror: Mirror) -> bool:
    """Whether git logs in to the mirror's upstream. A token for the API alone does not count."""
    options = mirror.options
    if options.credential or options.upstream.kind is AddressKind.SSH:
        return True
    return typed_login(store, mirror) != Login()


def may_fetch_for_visitors(store: Store, mirror: Mirror) -> bool:
    """A stranger's request must spend no login. Whoever can ask a private mirror has a token."""
    options = mirror.options
    if options.private:
        return True
    return options.upstream.is_web and not (options.api_credential or has_login(store, mirror))


def saved_login_problems(store: Store, mirror: Mirror) -> Iterator[str]:
    try:
        typed_login(store, mirror)
    except InvalidInputError as error:
        yield str(error)


def save_typed_login(store: Store, mirror_id: int, address: Address, login: Login) -> None:
    """Keeps a URL's user name and password in a file that only the owner can read."""
    file = store.secret(mirror_id)
    content = msgspec.json.encode(_Saved(login.username, login.password, address.origin))
    if login == Login():
        file.unlink(missing_ok=True)
    elif not file.exists() or file.read_bytes() != content:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        disk.replace_file(file, content, mode=0o600)
