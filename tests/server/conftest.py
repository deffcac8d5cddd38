import random

import pytest

from tests.support.repos import Repo
from tests.support.site import Forge


@pytest.fixture(scope="session")
def heavy(tmp_path_factory):
    """A data folder whose mirror `big` overflows every buffer between git and a client."""
    folder = tmp_path_factory.mktemp("heavy")
    repo, forge = Repo(folder / "big.git"), Forge(folder / "data")
    repo.git("config", "core.compression", "0")  # noise does not shrink, and trying takes time
    forge.tip = repo.commit(files={"noise": random.Random(1).randbytes(26 * 2**20)})
    repo.git("tag", "v1")
    forge.run("add", repo)
    return forge
