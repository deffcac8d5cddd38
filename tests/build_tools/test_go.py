"""The go command finds a module's repository, public or private."""

import pytest

from tests.build_tools.manual import HOST, snippet
from tests.support.tools import need


@pytest.fixture
def go(machine):
    machine.env |= dict(each.split("=") for each in snippet("Go").split()[1:])
    machine.env |= {"GOTOOLCHAIN": "local", "GOFLAGS": "-modcacherw -mod=mod"}
    telemetry = machine.home / ".config/go/telemetry"
    telemetry.mkdir(parents=True)
    (telemetry / "mode").write_text("off")
    (machine.work / "go.mod").write_text("module example\ngo 1.19\n")
    return need("go")


def version_of(machine, go, module):
    """The package is named `tags`, which is also the address of a page."""
    return machine.run(go, "list", "-f", "{{.Module.Version}}", f"{module}/tags").strip()


def test_a_module_below_the_sites_name(machine, go):
    assert version_of(machine, go, f"{HOST}/pub/a/Lib") == "v1.0.0"


def test_a_module_on_github_by_gits_rules(machine, go):
    (machine.home / ".gitconfig").write_text(snippet("git"))
    assert version_of(machine, go, "github.com/acme/demo") == "v1.0.0"


def test_a_module_that_is_replaced_by_its_mirror(machine, go):
    with (machine.work / "go.mod").open("a") as file:
        file.write(f"require github.com/acme/demo v1.0.0\n{snippet('Go', 1)}")
    assert version_of(machine, go, "github.com/acme/demo") == "v1.0.0"
    assert machine.proxy.asked == {("connect", HOST)}


def test_a_private_module_with_a_token_in_netrc(machine, go, site):
    assert "terminal prompts disabled" in machine.fail(go, "list", f"{HOST}/corp/a/lib/tags")
    (machine.home / ".netrc").write_text(snippet("git", 1).replace("TOKEN", site.token))
    assert version_of(machine, go, f"{HOST}/corp/a/lib") == "v1.0.0"


def test_a_private_module_with_a_token_that_only_git_has(machine, go, site):
    machine.run("git", "config", "--global", "http.extraHeader", f"Private-Token: {site.token}")
    assert version_of(machine, go, f"{HOST}/corp/lib") == "v1.0.0"
