"""How the commands open the data folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from forge.base.errors import InvalidInputError
from forge.cli.data_dir import given_data_dir
from forge.config.settings import Settings, load_database_setting, load_settings
from forge.db.admin.opening import ID_FILE, SQLITE_FILE
from forge.git.command import require_git
from forge.store.folder import Store, open_store


def current_settings(**flags: object) -> Settings:
    return load_settings(given_data_dir(), flags)


def require_data_folder(folder: Path, purpose: str) -> None:
    """Opening a mistyped folder would create it, and a copy of it would succeed but be empty."""
    if not any((folder / name).exists() for name in (SQLITE_FILE, ID_FILE)):
        raise InvalidInputError(f"there is nothing to {purpose} in {folder}; check --data-dir")


def data_folder(**flags: object) -> AbstractContextManager[Store]:
    require_git()
    return open_store(current_settings(**flags))


def data_folder_without_settings() -> AbstractContextManager[Store]:
    """For commands that must work even while forge.toml is broken."""
    return open_store(load_database_setting(given_data_dir()))
