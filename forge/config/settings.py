"""The settings. A flag beats a `FORGE_*` variable, which beats `forge.toml`."""

import difflib
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from forge.base.rates import Rate
from forge.config import network, values
from forge.config.database import database_url, salvage_database_url
from forge.config.files import parse_value, read_toml, refuse_unknown_keys
from forge.config.prefixes import Prefixes, prefixes

CONFIG_FILE = "forge.toml"
_TABLES = ("mirrors", "owners", "credentials")


def _setting(parse: Callable[[object], object], default: str, *, is_secret: bool = False) -> Any:
    metadata = {"parse": parse, "default": default}
    return field(default=parse(default), metadata=metadata, repr=not is_secret)


@dataclass(frozen=True)
class Settings:
    """Each field is described in docs/settings.md, and a test keeps the two in step."""

    data_dir: Path
    database_url: str = _setting(database_url, "", is_secret=True)
    host: str = _setting(values.text, "127.0.0.1")
    port: int = _setting(values.port, "8080")
    public_url: network.PublicUrl | None = _setting(network.public_url, "")
    trusted_proxies: tuple[network.Network, ...] = _setting(network.networks, "")
    workers: int = _setting(values.count_or_zero, "0")
    threads: int = _setting(values.count, "2")
    client_timeout: int = _setting(values.duration, "5m")
    drain_timeout: int = _setting(values.duration, "60s")
    rate_limit: Rate | None = _setting(values.rate, "1000/10m")
    access_log: str = _setting(values.log_format, "")
    access_log_file: str = _setting(values.text, "")
    cache_dir: str = _setting(values.text, "")
    cache_size: int = _setting(values.size, "10GiB")
    kept_archives_size: int = _setting(values.size, "5GiB")
    archive_builds: int = _setting(values.count, "4")
    archive_queue: int = _setting(values.count, "1000")
    archive_timeout: int = _setting(values.duration, "30m")
    archive_max_size: int = _setting(values.size, "32GiB")
    stream_after: int | None = _setting(values.duration_or_off, "off")
    reads: int = _setting(values.count, "8")
    read_timeout: int = _setting(values.duration, "30s")
    clones: int = _setting(values.count, "32")
    clone_timeout: int = _setting(values.duration, "6h")
    background_sync: bool = _setting(values.switch, "true")
    sync_interval: int = _setting(values.duration, "1h")
    sync_jobs: int = _setting(values.count, "4")
    sync_timeout: int = _setting(values.duration, "2h")
    stall_timeout: int = _setting(values.duration, "5m")
    download_max_size: int = _setting(values.size, "32GiB")
    lfs_mirror_size: int = _setting(values.size, "200GiB")
    allowed_networks: tuple[network.Network, ...] = _setting(network.networks, "")
    on_demand: Prefixes = _setting(prefixes, "")
    on_demand_wait: int = _setting(values.duration, "5m")
    on_demand_rate: Rate | None = _setting(values.rate, "1000/1h")
    on_demand_max_size: int = _setting(values.size, "10GiB")
    on_demand_disk: int = _setting(values.size, "200GiB")
    keep_tips: int | None = _setting(values.duration_or_forever, "forever")
    webhook_secret_file: str = _setting(values.text, "")

    @property
    def config_file(self) -> Path:
        return self.data_dir / CONFIG_FILE

    def path(self, typed: str) -> Path:
        """Resolves a path from a setting. A relative path starts from the data folder."""
        return self.data_dir / Path(typed).expanduser()


SETTING_NAMES = [setting.name for setting in fields(Settings) if setting.metadata]


def read_config(path: Path) -> dict[str, Any]:
    """The content of `forge.toml`, which need not exist."""
    if not path.exists():
        return {}
    config = read_toml(path)
    refuse_unknown_keys(config, [*SETTING_NAMES, *_TABLES], str(path))
    return config


def find_data_dir(given: Path | None) -> Path:
    if not (folder := given or os.environ.get("FORGE_DATA_DIR")):
        import platformdirs  # late, since cron and services name their folder

        folder = platformdirs.user_data_dir("forge")
    return Path(folder).expanduser().absolute()


def load_database_setting(data_dir: Path | None) -> Settings:
    """Reads only `database_url`, so that a mistake in another setting does not stop the command."""
    folder, variable = find_data_dir(data_dir), "FORGE_DATABASE_URL"
    if given := os.environ.get(variable):
        return Settings(folder, parse_value(database_url, given, variable))
    return Settings(folder, salvage_database_url(folder / CONFIG_FILE))


def _warn_of_mistyped_variables() -> None:
    """Only a warning, because a variable that holds a token may have any name."""
    known = [f"FORGE_{name.upper()}" for name in (*SETTING_NAMES, "data_dir", "webhook_secret")]
    for name in os.environ:
        is_unknown = name.startswith("FORGE_") and name not in known
        if is_unknown and (close := difflib.get_close_matches(name, known, n=1, cutoff=0.88)):
            logging.getLogger(__name__).warning("%s is ignored; did you mean %s?", name, close[0])


def load_settings(data_dir: Path | None, flags: Mapping[str, object]) -> Settings:
    _warn_of_mistyped_variables()
    return _read_settings(find_data_dir(data_dir), flags)


def reload_settings(old: Settings) -> Settings:
    """Reads the settings again, without flags.

    `database_url` is kept, since the database is open.
    """
    return replace(_read_settings(old.data_dir, {}), database_url=old.database_url)


def _read_settings(folder: Path, flags: Mapping[str, object]) -> Settings:
    config = read_config(folder / CONFIG_FILE)
    chosen = {}
    for setting in fields(Settings):
        name, variable = setting.name, f"FORGE_{setting.name.upper()}"
        sources = (
            (flags.get(name), f"--{name.replace('_', '-')}"),
            (os.environ.get(variable) or None, variable),
            (config.get(name), f"{folder / CONFIG_FILE}, key '{name}'"),
        )
        given = [(value, where) for value, where in sources if value is not None]
        if given and name in SETTING_NAMES:
            value, where = given[0]
            chosen[name] = parse_value(setting.metadata["parse"], value, where)
    return Settings(folder, **chosen)
