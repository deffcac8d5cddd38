"""Which login fetches a submodule, and who may see its mirror."""

import pytest

from tests.support.hosts import http_host
from tests.support.submodules import point, reasons


@pytest.fixture(autouse=True)
def _two_parents(host):
    lib = host.repo("o/lib").commit()
    for name in ("o/one", "o/two"):
        point(host.repo(name), {"lib": ("../lib", lib)})


def is_private(forge):
    return forge.mirrors()["o/lib"]["private"]


def test_what_needed_the_parents_login_is_private_for_good(forge, host):
    host.password = "hunter2"
    with_login = host.url.replace("//", "//me:hunter2@")
    forge.run("add", f"{with_login}/o/one", "--submodules", "--public")
    assert not reasons(forge, "o/one")
    forge.run("sync")
    forge.run("sync", "o/one")
    assert is_private(forge)
    assert "visitors need a token for these submodules: o/lib" in forge.run("list")
    token = forge.run("token", "create", "ci", "--mirror", "o/one").strip()
    with forge.serve() as server:
        server.fetch("/o/lib", 404, auth=("", token))


def test_a_new_login_is_passed_on_and_none_publishes_nothing(forge, host):
    def address():
        return f"{host.url.replace('//', f'//me:{host.password}@')}/o/one"

    host.password = "hunter2"
    forge.run("add", address(), "--submodules", "--public")
    host.password = "hunter3"
    forge.run("edit", "o/one", "--upstream", address())
    forge.run("sync", "o/lib")
    assert not forge.files_holding("hunter2")
    host.password = None
    forge.run("edit", "o/one", "--credential", "")
    forge.run("sync", "o/one")
    assert not forge.files_holding("hunter3")
    assert is_private(forge)


def test_a_parent_that_moves_sends_its_new_token_to_no_submodule(forge, host):
    def declare(url, variable):
        forge.configure(
            f'[[mirrors]]\nupstream = "{url}/o/one"\nsubmodules = true\ncredential = "work"\n'
            f'[credentials.work]\ntoken_env = "{variable}"\n'
        )

    host.password = "old"
    declare(host.url, "OLD")
    forge.run("sync", OLD="old")
    with http_host(host.root) as other:
        declare(other.url, "NEW")
        assert "which has moved to another host" in forge.fail("sync", "o/lib", NEW="new")
    assert "oauth2:old" in host.logins
    assert "oauth2:new" not in host.logins


def test_without_a_login_it_is_as_private_as_its_parents(forge, host):
    forge.run("add", f"{host.url.replace('//', '//me:hunter2@')}/o/one", "--submodules")
    assert is_private(forge)
    assert len(forge.files_holding("hunter2")) == 1
    forge.run("add", f"{host.url}/o/two", "--submodules")
    assert not is_private(forge)
    forge.run("sync", "o/one")
    assert not is_private(forge)
    forge.run("edit", "o/two", "--private")
    forge.run("sync")
    assert is_private(forge)


@pytest.mark.parametrize("how", ["edit", "declare", "add"])
def test_the_operators_choice_stands(forge, host, how):
    if how == "add":
        forge.run("add", f"{host.url}/o/lib", "--private")
    forge.run("add", f"{host.url}/o/one", "--submodules", "--private")
    if how == "edit":
        forge.run("edit", "o/lib", "--private")
    elif how == "declare":
        forge.configure(f'[[mirrors]]\nupstream = "{host.url}/o/lib"\nprivate = true\n')
        forge.run("list")
    forge.run("add", f"{host.url}/o/two", "--submodules")
    assert forge.sql("SELECT name FROM mirrors WHERE NOT private") == [("o/two",)]


def test_a_parent_from_elsewhere_cannot_publish_it(forge, host, upstream):
    forge.run("add", f"{host.url}/o/one", "--submodules", "--private")
    point(upstream, {"lib": (f"{host.url}/o/lib", host.repo("o/lib").git("rev-parse", "main"))})
    forge.run("add", upstream, "--submodules")
    assert forge.mirrors()["o/lib"]["submodule_of"] == ["o/one", "up"]
    assert is_private(forge)


def test_what_only_a_private_submodule_names_is_private(forge, host):
    point(host.repo("o/app"), {"one": ("../one", host.repo("o/one").git("rev-parse", "main"))})
    forge.run("add", f"{host.url}/o/one", "--private")
    forge.run("add", f"{host.url}/o/app", "--submodules")
    assert is_private(forge)
