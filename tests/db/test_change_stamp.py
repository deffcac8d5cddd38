"""Remembered pages are current only if the stamp tells of what other processes commit."""

import pytest

from forge.config.settings import load_settings
from forge.store.folder import open_store
from tests.support.site import Forge


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_the_stamp_changes_with_each_commit_of_another_process(request, tmp_path, upstream, engine):
    url = request.getfixturevalue("migrated_database_url") if engine == "postgresql" else ""
    forge = Forge(tmp_path / "data", url)
    forge.run("add", upstream)
    with open_store(load_settings(forge.data, {"database_url": url})) as store:
        stamps = [store.db.change_stamp()]
        for description in ("One", "Two"):
            assert forge.spawn("edit", "up", "--description", description).wait() == 0
            stamps.append(store.db.change_stamp())
    assert len(set(stamps)) == len(stamps)
