"""The `go-import` tag. tests/build_tools/test_go.py runs the go command itself."""

import pytest


def tag(server, path, status=200, **options):
    page = server.page(f"{path}?go-get=1", status, **options)
    return page.select_one("meta[name=go-import]")["content"].replace(server.url, "URL")


@pytest.mark.parametrize("name", ["acme/odd", "ACME/Odd", "github.com/acme/odd"])
@pytest.mark.parametrize("package", ["", "/", "/v2", "/pkg/sub", "/tags", "/archive/v1.0.zip"])
def test_it_names_the_mirror_as_the_import_path_spells_it(server, name, package):
    host = server.url.removeprefix("http://")
    assert tag(server, f"/{name}{package}") == f"{host}/{name} git URL/{name}.git"


def test_a_private_mirror_is_guessed_at_like_a_missing_one(server, publish, upstream):
    name = publish(upstream, "--private")
    for root in (name, "no/such", f"github.com/{name}", "github.com/no/such"):
        assert tag(server, f"/{root}/pkg", 404).endswith(f"/{root} git URL/{root}.git")
    assert "<b>" not in server.fetch('/"><b>/x?go-get=1', 404).text


def test_a_site_with_no_private_mirror_guesses_nothing(forge, upstream):
    forge.run("add", upstream)
    with forge.serve() as server:
        assert server.fetch("/no/such?go-get=1", 404).text == "There is no such mirror.\n"
