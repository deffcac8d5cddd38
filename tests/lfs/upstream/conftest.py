import pytest

from forge.config.settings import load_settings
from forge.mirror.lfs.source import fetch_objects
from forge.mirror.registry import find_mirror
from forge.records.lfs import parse_pointer
from forge.store.folder import open_store
from forge.store.lfs import held_among
from tests.support.lfs_host import lfs_host


@pytest.fixture
def host(tmp_path):
    with lfs_host(tmp_path / "host") as host:
        host.repo("team/game").commit()
        yield host


@pytest.fixture
def storage(host):
    """Another server with the same objects."""
    with lfs_host(host.root) as storage:
        yield storage


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that a fetch would have slept."""
    slept = []
    monkeypatch.setattr("forge.upstreams.lfs.client.sleep", slept.append)
    return slept


@pytest.fixture
def fetch(forge, monkeypatch):
    """Fetches for the mirror `game`, and gives each pointer's failure or None, in their order."""
    monkeypatch.setenv("FORGE_DATABASE_URL", forge.database_url)

    def run(*texts, **hooks):
        pointers = [parse_pointer(text.encode()) for text in texts]
        with open_store(load_settings(forge.data, {})) as store:
            mirror = find_mirror(store, "game")
            outcomes = list(fetch_objects(store, mirror, pointers, lambda _: None, **hooks))
            with store.db.reading() as connection:
                held = held_among(connection, mirror.id, pointers)
            assert sorted(pointer for pointer, _ in outcomes) == sorted(pointers)
            assert held == {pointer for pointer, error in outcomes if not error}
            assert all(store.files.path(each.oid).stat().st_size == each.size for each in held)
        return [dict(outcomes)[pointer] for pointer in pointers]

    return run
