import codecs
import dataclasses
import re
from pathlib import Path

import pytest

from forge.base.errors import InvalidInputError
from forge.config import values
from forge.config.settings import Settings, load_settings


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    assert load_settings(tmp_path, {}).port == 8080
    (tmp_path / "forge.toml").write_text("port = 1\n")
    assert load_settings(tmp_path, {}).port == 1
    monkeypatch.setenv("FORGE_PORT", "2")
    assert load_settings(tmp_path, {"port": None}).port == 2
    assert load_settings(tmp_path, {"port": "3"}).port == 3


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + b"port = 7\r\n\r\n# a comment\r\n",
        "port = 7\r\n".encode("utf-16"),
        b"# old Mac\rport = 7\r",
        b'port = " 7 "',
    ],
)
def test_the_file_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "forge.toml").write_bytes(content)
    assert load_settings(tmp_path, {}).port == 7


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\nport = = 1", "line 2"),
        (b"prot = 1", "unknown key 'prot'; did you mean 'port'"),
        (b"sync_interval = 30", "key 'sync_interval': expected a duration with its unit"),
        (b"cache_size = 'big'", "key 'cache_size': expected a size"),
        (b"port = 1\n# caf\xe9", "line 2: not UTF-8"),
        (b"port = " + b"[" * 5000, "nested too deeply"),
        (b"port =\xc2\xa01", "line 1.*no-break space"),
    ],
    ids=range(7),
)
def test_a_mistake_names_its_line_or_key(tmp_path, content, message):
    (tmp_path / "forge.toml").write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        load_settings(tmp_path, {})


def test_sizes_and_durations():
    assert [values.size(v) for v in (5, "5MB", "1.5 GiB", "2k")] == [5, 5_000_000, 3 << 29, 2048]
    assert [values.duration(v) for v in ("90s", "1h30m", " 2 Days ")] == [90, 5400, 172800]
    for typed in ("0s", "-1h", "1,5h", "soon", "1h and", ""):
        with pytest.raises(ValueError, match="expected a duration"):
            values.duration(typed)


def test_the_reference_lists_each_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    table = manual.partition("## Settings")[2].partition("\n## ")[0]
    documented = dict(re.findall(r"^\| `(\w+)` \| `?([^`|]*?)`? ?\|", table, re.MULTILINE))
    fields = [field for field in dataclasses.fields(Settings) if field.metadata]
    assert documented == {field.name: field.metadata["default"] for field in fields}


def test_a_mistyped_variable_is_pointed_out(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FORGE_DATABSE_URL", "postgresql://")
    monkeypatch.setenv("FORGE_TOKEN", "not a setting, nor near one")
    load_settings(tmp_path, {})
    assert caplog.messages == ["FORGE_DATABSE_URL is ignored; did you mean FORGE_DATABASE_URL?"]
