import random

import pytest

from tests.support.builds import Builds


@pytest.fixture
def builds(tmp_path, forge, upstream):
    upstream.commit(files={"noise": random.Random(1).randbytes(1_000_000)})
    upstream.git("tag", "v1")
    forge.run("add", upstream)
    return Builds(tmp_path)
