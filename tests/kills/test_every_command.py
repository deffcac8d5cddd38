"""Every command that writes may be killed at any moment.

After each kill, all that was served still is, nothing half made shows, a repeat finishes the work,
and `forge doctor` passes.
"""

import contextlib
import functools
import random

import click
import pytest

from forge.archives import selftest
from forge.cli.commands import LazyCommands
from tests.kills import mirror_rounds, site_rounds
from tests.kills.killer import Killer
from tests.kills.world import World
from tests.support.effort import scaled, seed

# Each with a first guess at the seconds that its command works.
ROUNDS = {
    "add": (mirror_rounds.add, 1),
    "add --from": (mirror_rounds.add_from, 0.4),
    "add --owner": (mirror_rounds.add_owner, 0.4),
    "remove --owner": (mirror_rounds.remove_owner, 0.02),
    "sync": (mirror_rounds.sync, 1),
    "list": (mirror_rounds.list_mirrors, 0.03),
    "edit": (mirror_rounds.edit, 0.03),
    "edit --name": (mirror_rounds.rename, 0.03),
    "remove": (mirror_rounds.remove, 0.05),
    "forget": (mirror_rounds.forget, 0.2),
    "pin": (mirror_rounds.pin, 0.5),
    "unpin": (mirror_rounds.unpin, 0.1),
    "doctor --repair": (mirror_rounds.repair, 0.2),
    "doctor --rebuild-index": (mirror_rounds.rebuild_index, 0.15),
    "doctor --accept-checksums": (mirror_rounds.accept_checksums, 0.05),
    "misses --clear": (site_rounds.clear_misses, 0.02),
    "token create": (site_rounds.create_token, 0.02),
    "token revoke": (site_rounds.revoke_token, 0.02),
    "backup": (site_rounds.backup, 0.8),
    "restore": (site_rounds.restore, 0.1),
    "export": (site_rounds.export, 0.2),
    "import": (site_rounds.import_export, 0.4),
    "move-database": (site_rounds.move_database, 0.5),
    "serve": (site_rounds.serve, 1),
    "worker": (site_rounds.worker, 1),
}
ONLY_READ = {"owners", "token list"}

# Each part has a site of its own, so that they can run side by side.
PARTS, KILLS_OF_EACH = scaled((1, 1), (10, 2))


def every_command():
    for name, command in LazyCommands().items():
        is_group = isinstance(command, click.Group)
        yield from (f"{name} {each}" for each in command.commands) if is_group else [name]


@pytest.mark.parametrize("part", range(PARTS))
def test_kill_9_across_every_command(part, tmp_path, postgresql, record_property, monkeypatch):
    # The host does not change, and each round's `forge doctor` would examine it again.
    monkeypatch.setattr(selftest, "examine_host", functools.cache(selftest.examine_host))
    rng = random.Random(seed(500 + part))
    # A long run guesses far too high, so that each command is first timed to its end.
    killers = {name: Killer(rng, scaled(seconds, 600)) for name, (_, seconds) in ROUNDS.items()}
    record_property("kills", kills := {})
    with contextlib.ExitStack() as cleanup:
        world = World(tmp_path, rng, postgresql, cleanup)
        world.fill()
        for name in rng.sample([*ROUNDS] * KILLS_OF_EACH, len(ROUNDS) * KILLS_OF_EACH):
            play_until_a_kill_hits(world, name, killers[name])
            kills[name] = len(killers[name].hits)
        world.site.delete_cache()
        world.site.check(most=None)
    killed = [f"{' '.join(map(str, hit))} " for each in killers.values() for hit in each.hits]
    spared = {name for name in every_command() if not any(k.startswith(f"{name} ") for k in killed)}
    assert spared == ONLY_READ


def play_until_a_kill_hits(world, name, killer):
    play, earlier_hits = ROUNDS[name][0], len(killer.hits)
    for _ in range(10):
        print(f"A round of {name}")
        world.app.push()
        play(world, killer)
        world.site.check_refs()  # all else that is served is checked after the next kill
        world.site.run("doctor")
        if len(killer.hits) > earlier_hits:
            return
    pytest.fail(f"{name} always ends before the kill")
