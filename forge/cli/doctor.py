"""`forge doctor`."""

import click

from forge.archives.selftest import find_mismatches
from forge.archives.spec import Recipe
from forge.base.text import printable
from forge.cli.common import data_dir_option, data_folder
from forge.git.command import require_git
from forge.mirror import checks, registry


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--rebuild-index", is_flag=True, help="First rebuild the index from the repositories."
)
@data_dir_option
def doctor(names: tuple[str, ...], rebuild_index: bool) -> None:
    """Check this host's archive recipes, and the named mirrors or all.

    It builds a known archive with each recipe, runs git fsck on each repository, and compares its
    refs with the database. The exit status is 1 if anything is wrong.
    """
    with data_folder() as store:
        click.echo(f"git {require_git()}, data in {store.settings.data_dir}")
        healthy = _check_recipes()
        for name in names or [mirror.name for mirror in registry.all_mirrors(store)]:
            with registry.holding(store, name) as mirror:
                if rebuild_index:
                    checks.rebuild_index(store, mirror)
                problems = checks.find_problems(store, registry.find_mirror(store, name))
            healthy &= _report(mirror.name, problems, "the repository and its index agree")
    raise SystemExit(0 if healthy else 1)


def _check_recipes() -> bool:
    mismatches = find_mismatches()
    for recipe in Recipe:
        if recipe is not Recipe.FAST:
            mismatch = mismatches.get(recipe)
            problems = [f"valid, but cannot match upstream; {mismatch.advice}"] if mismatch else []
            _report(f"archives ({recipe})", problems, "the same bytes as upstream's")
    return not mismatches


def _report(subject: str, problems: list[str], good_news: str) -> bool:
    for line in [f"FAIL  {subject}: {each}" for each in problems] or [
        f"ok    {subject}: {good_news}"
    ]:
        click.echo(printable(line))
    return not problems
