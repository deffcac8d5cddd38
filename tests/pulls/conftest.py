import pytest

from tests.support.github_api import GitHubApi


@pytest.fixture
def github(upstream):
    with GitHubApi(upstream) as api:
        yield api
