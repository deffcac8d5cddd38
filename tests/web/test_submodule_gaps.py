"""A mirror's page names the submodules that could not be mirrored, and what would mend them."""

import shlex

import pytest

from forge.base.resources import resource_dir
from forge.records.submodules import GapReason
from tests.support.hosts import http_host
from tests.support.repos import SUBMODULE, Repo
from tests.support.site import text_of
from tests.support.whole import gitmodules, make_gaps


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with http_host(tmp_path_factory.mktemp("host")) as host:
        yield host


@pytest.fixture(scope="module")
def server(module_forge, host):
    module_forge.run("add", make_gaps(host), "--submodules")
    with module_forge.serve() as server:
        yield server


def groups(page):
    """For each reason, the paths and the commands."""
    found = {}
    for heading in page.select(".gaps h2"):
        paths = [item.code.text for item in heading.find_next("ul").select("li")]
        found[text_of(heading)] = paths, heading.find_next("pre").text.split("\n")
    return found


def test_they_are_grouped_by_reason_and_folded(server):
    page = server.page("/team/holes")
    assert text_of(page.select_one(".gaps:not([open]) summary")).startswith("53 submodules")
    found = groups(page)
    assert {reason[:20]: len(paths) for reason, (paths, _) in found.items()} == {
        "The address is missi": 1,
        "The address is on an": 50,
        "The host has no such": 1,
        "The submodule's upst": 1,
    }
    assert found["The submodule's upstream does not have the commit."] == (
        ["behind"],
        ["forge sync team/holes"],
    )
    assert not page.select(".gaps b")
    assert not server.page("/team/holes/-/tree/main/vendor").select(".gaps")


def test_a_submodule_s_own_page_says_why(server):
    gone = text_of(server.page("/team/holes/-/tree/main/gone").select_one(".gaps"))
    assert "It could not be mirrored. The host has no such repository" in gone
    assert "forge add http://127.0.0.1" in gone
    assert not server.page("/team/holes/-/tree/main/whole").select(".gaps")


def test_the_command_that_is_shown_mends_it(server, module_forge, host):
    far, near = Repo(host.root / "team/far.git"), Repo(host.root / "team/near.git")
    url = f"{host.url.replace('127.0.0.1', 'localhost')}/team/far.git"
    near.commit(files={".gitmodules": gitmodules({"far": url}), "far": (SUBMODULE, far.commit())})
    module_forge.run("add", f"{host.url}/team/near.git", "--submodules")
    module_forge.run(*shlex.split(server.page("/team/near").select_one(".gaps[open] pre").text)[1:])
    page = server.page("/team/near")
    assert not page.select(".gaps")
    assert "/team/far/-/tree/" in page.select_one(".entry")["href"]


def test_a_private_mirror_looks_like_a_missing_repository(server, module_forge, host):
    secret, app = Repo(host.root / "team/secret.git"), Repo(host.root / "team/app.git")
    urls = {name: f"../{name}.git" for name in ("secret", "absent")}
    links = dict.fromkeys(urls, (SUBMODULE, secret.commit()))
    app.commit(files={".gitmodules": gitmodules(urls), **links})
    module_forge.run("add", f"{host.url}/team/secret.git", "--private", "--name", "hush")
    module_forge.run("add", f"{host.url}/team/app.git", "--submodules")
    hidden, absent = (
        str(server.page(f"/team/app/-/tree/main/{name}").select_one(".empty")) for name in urls
    )
    assert hidden.replace("secret", "absent") == absent
    assert [paths for paths, _ in groups(server.page("/team/app")).values()] == [[*sorted(urls)]]
    token = module_forge.run("token", "create", "reader", "--all").strip()
    page = server.page("/team/app", auth=("anyone", token))
    assert [paths for paths, _ in groups(page).values()] == [["absent"]]


def test_each_reason_has_words_of_its_own():
    template = (resource_dir("templates") / "code/gaps.html").read_text()
    assert [each for each in GapReason if f'reason == "{each}"' not in template] == ["failed"]
