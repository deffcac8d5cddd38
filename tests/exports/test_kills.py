"""An import or an export may be cut off at any step."""

import random
import subprocess
import time

import pytest

from forge.backup.exports import content, placing
from forge.db.exports import writing
from forge.mirror import forget, imported
from tests.exports.conftest import sha256
from tests.exports.test_rounds import assert_alike
from tests.support.effort import scaled, seed
from tests.support.tools import run


class Killed(BaseException):
    pass


def a_week(outside, upstream, number):
    """A forced push, a pin and a forget. Returns the commit that the next week forgets."""
    upstream.set(f"refs/tags/v{number}", upstream.commit(files={"f": f"week {number}"}))
    earlier = upstream.refs().get("refs/heads/oops")
    leak = upstream.commit("oops", parents=[upstream.refs()["refs/heads/main"]])
    outside.run("sync")
    outside.run("pin", f"https://github.com/a/up/raw/v{number}/f", sha256(b"week %d" % number))
    if earlier:
        outside.run("forget", "a/up", earlier)
    return leak


def state(site):
    pins = sorted(url for (url,) in site.sql("SELECT url FROM pins"))
    return site.served_refs("a/up"), pins


@pytest.mark.parametrize(
    ("module", "step", "has_taken_effect"),
    [
        (content, "_copy_files", False),
        (content.maintenance, "extend_commit_graph", False),
        (writing, "recount", False),
        (imported, "publish_rows", True),
        (forget, "erase_traces", True),
        (placing, "follow_rename", True),
    ],
)
def test_a_mirror_is_as_before_or_cron_finishes_it(
    outside, inside, export, upstream, monkeypatch, module, step, has_taken_effect
):
    outside.run("add", upstream, "--name", "a/up")
    leak = a_week(outside, upstream, 1)
    inside.run("import", first := export())
    before = state(inside)
    a_week(outside, upstream, 2)
    second = export("--since", first)

    def die(*_, **__):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(module, step, die)
        with pytest.raises(Killed):
            inside.attempt("import", second)
    inside.run("sync", "--due")
    assert state(inside) == (state(outside) if has_taken_effect else before)
    assert inside.repository("a/up").branches_and_tags() == inside.served_refs("a/up")
    assert inside.repository("a/up").has(leak) != has_taken_effect
    inside.run("doctor")
    inside.run("import", second)
    assert_alike(outside, inside)


def test_kill_9_at_random_moments(outside, inside, export, upstream, tmp_path):
    rng = random.Random(seed(17))
    outside.run("add", upstream, "--name", "a/up")
    inside.run("list")
    since, spans = (), {}

    def kill(site, *arguments):
        """Within the time that the command took when it was last left to end."""
        started = time.monotonic()
        with site.spawn(*arguments, stdout=subprocess.DEVNULL) as process:
            try:
                assert process.wait(rng.uniform(0, spans.get(arguments[0], 60))) == 0
            except subprocess.TimeoutExpired:
                process.kill()
                spans[arguments[0]] *= 1.2
            else:
                spans[arguments[0]] = time.monotonic() - started

    for number in range(scaled(4, 60)):
        before = state(inside)
        a_week(outside, upstream, number)
        kill(outside, "export", cut := tmp_path / f"cut{number}", *since)
        if cut.exists():
            run("sha256sum", "--check", "SHA256SUMS", cwd=cut)
        kill(inside, "import", folder := export(*since))
        assert not inside.mirrors() or state(inside) in (before, state(outside))
        inside.run("import", folder)
        assert_alike(outside, inside)
        since = "--since", folder
    assert not [*tmp_path.glob(".*.unfinished-forge-export")]
