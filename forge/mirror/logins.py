"""Finds the secrets that a mirror needs. The database holds only where to look for them."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from forge.base.errors import InvalidInputError
from forge.config.credentials import Credential, read_credentials
from forge.config.files import read_secret
from forge.git.transport import Login
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.api import Api, find_api

# GitHub, GitLab and Gitea take a token with any user name, but git wants one.
_TOKEN_USERNAME = "oauth2"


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


def upstream_login(store: Store, mirror: Mirror) -> Login:
    return login_for(store, mirror.options.credential, typed_login(store, mirror.id))


def api_with_token(store: Store, mirror: Mirror) -> Api | None:
    """The API's own token, or else the upstream's, if the API is on the upstream's host."""
    options = mirror.options
    api = find_api(options, mirror.name)
    if api and options.api_credential:
        token = _token(store, _look_up(store, options.api_credential))
    elif api and api.is_host_of(options.upstream):
        login = login_for(store, options.credential, typed_login(store, mirror.id))
        token = login.password or login.username  # `https://TOKEN@host` is common
    else:
        return api
    if not token.isascii():
        raise InvalidInputError("the API's token holds characters that are not ASCII")
    return replace(api, token=token)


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


def typed_login(store: Store, mirror_id: int) -> Login:
    try:
        return Login(**json.loads(store.secret(mirror_id).read_bytes()))
    except FileNotFoundError:
        return Login()


def saved_login_problems(store: Store, mirror: Mirror) -> Iterator[str]:
    try:
        typed_login(store, mirror.id)
    except (ValueError, TypeError):
        file = store.shown(store.secret(mirror.id))
        yield f"{file} is damaged; delete it, and give the login again with `forge edit --upstream`"


def save_typed_login(store: Store, mirror_id: int, login: Login) -> None:
    """Keeps a URL's user name and password in a file that only the owner can read."""
    file = store.secret(mirror_id)
    if login == Login():
        file.unlink(missing_ok=True)
    elif login != typed_login(store, mirror_id):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        draft = file.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps({"username": login.username, "password": login.password}))
        draft.replace(file)
