import pytest

from tests.support.site import Forge


@pytest.fixture
def runner(request):
    """Which of cron, the server and the worker runs the work. Parametrize it indirectly."""
    return getattr(request, "param", "cron")


@pytest.fixture
def site(request, runner, tmp_path):
    """An empty data folder on an engine that the runner can use."""
    if runner == "worker":
        return Forge(tmp_path / "data", request.getfixturevalue("migrated_database_url"))
    return request.getfixturevalue("forge")
