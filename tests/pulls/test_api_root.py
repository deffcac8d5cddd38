"""`--api-url` with a host alone may be a GitHub Enterprise site, or an API of its own host."""

import pytest

from tests.support.rest import Reply


@pytest.mark.parametrize("prefix", ["/api/v3", ""])
def test_either_root_is_found_and_then_remembered(forge, upstream, github, prefix):
    route = github.route

    def route_below_prefix(request):
        if not request.path.startswith(f"{prefix}/repos/"):
            return Reply({"message": "Not Found"}, 404)
        return route(request._replace(path="/api/v3" + request.path.removeprefix(prefix)))

    github.route = route_below_prefix
    github.open(1, title="Found")
    options = ("--pulls", "--api", "github", "--api-url", github.url)
    forge.run("add", upstream, "--name", "acme/widgets", *options)
    pulls = forge.mirrors()["acme/widgets"]["pulls"]
    assert (pulls["open"], pulls["last_error"]) == (1, None)
    github.statuses.clear()
    forge.run("sync")
    assert github.statuses
    assert 404 not in github.statuses


def test_doctor_reports_a_failing_import(forge, upstream, github):
    github.open(1)
    forge.run("add", upstream, *github.options)
    github.before = lambda _: Reply({"message": "Bad credentials"}, 401)
    forge.fail("sync")
    report = forge.attempt("doctor", "--quick")
    assert report.exit_code == 1
    assert "FAIL  up: the import of pull requests fails: the API answered 401" in report.stdout
    github.before = lambda _: None
    forge.run("sync")
    forge.run("doctor")
