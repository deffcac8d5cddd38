"""The `[credentials.NAME]` tables of forge.toml. They say where to find a secret, and hold none."""

from dataclasses import dataclass, fields
from pathlib import Path

from forge.base.errors import InvalidInputError
from forge.config.files import refuse_unknown_keys
from forge.config.settings import read_config


@dataclass(frozen=True)
class Credential:
    username: str = ""
    token_env: str = ""
    token_file: str = ""
    ssh_key: str = ""
    known_hosts: str = ""


def read_credentials(config_file: Path) -> dict[str, Credential]:
    tables = read_config(config_file).get("credentials", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise InvalidInputError(f"{config_file}: write each credential under [credentials.NAME]")
    return {
        name: _credential(table, f"{config_file}, [credentials.{name}]")
        for name, table in tables.items()
    }


def _credential(table: dict[str, object], where: str) -> Credential:
    refuse_unknown_keys(table, [field.name for field in fields(Credential)], where)
    for key, value in table.items():
        if not isinstance(value, str):  # not echoed: it may be a secret in the wrong place
            raise InvalidInputError(f"{where}, key '{key}': expected text in quotes")
    credential = Credential(**{key: str(value).strip() for key, value in table.items()})
    if credential.token_env and credential.token_file:
        raise InvalidInputError(f"{where}: give token_env or token_file, not both")
    if not (credential.token_env or credential.token_file or credential.ssh_key):
        raise InvalidInputError(f"{where}: give token_env, token_file or ssh_key")
    return credential
