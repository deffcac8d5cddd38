import contextlib

import github
import pytest


@pytest.fixture
def connect(server):
    """Makes clients of the unmodified PyGithub."""
    with contextlib.ExitStack() as stack:

        def client(root="/api/v3", token="meant-for-the-upstream", url=server.url, **options):
            options |= {"seconds_between_requests": None, "retry": None}
            made = github.Github(base_url=url + root, auth=github.Auth.Token(token), **options)
            return stack.enter_context(made)

        yield client


@pytest.fixture
def odd_repo(connect):
    return connect(per_page=7).get_repo("ACME/odd")
