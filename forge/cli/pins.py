"""`forge pin` and `forge unpin`."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from forge.base.errors import ForgeError
from forge.cli import submodules
from forge.cli.adding import announce
from forge.cli.common import data_folder
from forge.cli.data_dir import data_dir_option
from forge.cli.mirror_options import mirror_options
from forge.cli.running import finish_imports, finish_submodules, scheduling
from forge.cli.terminal import Terminal, counted
from forge.config.pins_file import BadLine, Entry, clean_url, parse_digest, read_pins
from forge.db import pins
from forge.mirror import declared, registry
from forge.mirror.registry import Choices
from forge.records.mirrors import Mirror
from forge.records.pins import Pin
from forge.store.folder import Store
from forge.upstreams.links import without_tokens

if TYPE_CHECKING:
    from forge.pins.lists import PinList

T = TypeVar("T")


@click.command()
@click.argument("source", metavar="FILE | URL HASH", nargs=-1)
@click.option("--check", is_flag=True, help="Only say whether this site gives those bytes now.")
@click.option("--list", "lists", is_flag=True, help="Show the pins.")
@click.option("--json", "as_json", is_flag=True, help="With --list, for scripts.")
@mirror_options
@data_dir_option
def pin(source: tuple[str, ...], check: bool, lists: bool, as_json: bool, choices: Choices) -> None:
    """Make each URL give the bytes of its hash, for good.

    FILE has a URL and its SHA-256 or SHA-512 on each line; - is standard input. The options of a
    mirror are for those that have to be added. The exit status is 1 if any line fails.

    \b
      forge pin sources.txt
      forge pin --check sources.txt
    """
    is_right = (not source and not check) if lists else (len(source) in (1, 2) and not as_json)
    if not is_right:
        raise click.UsageError("give [--check] FILE, or [--check] URL HASH, or --list [--json]")
    if (check or lists) and choices != Choices():
        raise click.UsageError("--check and --list add no mirror, so they take no options of one")
    if lists:
        with data_folder() as store:
            return _list(store, as_json)
    # Imported late, since `--list` needs neither Flask nor httpx.
    from forge.pins.lists import PinList
    from forge.web.operator import open_local_site

    lines, terminal = _read(source), Terminal(verbose=True)
    entries = [line for line in lines if isinstance(line, Entry)]
    failures = _Failures(lines)
    with data_folder() as store, open_local_site(store) as site:
        declared.apply_declarations(store)  # or a mirror would be added beside a declared one
        work = PinList(store, site, entries, terminal.progress)
        summary = _check(work, failures) if check else _pin(work, choices, failures, terminal)
    terminal.news(summary + (f" {len(failures.found):,} failed." if failures.found else ""))
    failures.tell(terminal)
    raise SystemExit(1 if failures.found else 0)


def _read(source: tuple[str, ...]) -> list[Entry | BadLine]:
    if len(source) == 2:
        is_url_first = ":/" in source[0] or "." in source[0]
        url, typed = source if is_url_first else reversed(source)
        return [Entry("", clean_url(url), parse_digest(typed))]
    if "://" in source[0] and not os.path.lexists(source[0]):
        url, _, typed = source[0].partition("#")
        if not typed:
            raise click.UsageError("give the URL's SHA-256 or SHA-512 too")
        return [Entry("", clean_url(url), parse_digest(typed))]
    return read_pins(Path("/dev/stdin" if source[0] == "-" else source[0]))


class _Failures:
    """Told at the end, in the order of the lines."""

    def __init__(self, lines: list[Entry | BadLine]) -> None:
        self._lines = lines
        self.found: dict[Entry | BadLine, str] = {
            line: line.problem for line in lines if isinstance(line, BadLine)
        }

    def sift(self, results: Iterable[tuple[Entry, T | Exception]]) -> Iterable[T]:
        """Notes the failures, and yields the other results."""
        for entry, result in results:
            if not isinstance(result, Exception):
                yield result
            elif isinstance(result, ForgeError | OSError):
                self.found[entry] = f"{without_tokens(entry.url)}: {result}"
            else:
                self.found[entry] = f"{without_tokens(entry.url)}: unexpected failure: {result!r}"

    def tell(self, terminal: Terminal) -> None:
        for line in self._lines:
            if line in self.found:
                terminal.error(f"{line.where}: {self.found[line]}".removeprefix(": "))


def _pin(work: "PinList", choices: Choices, failures: _Failures, terminal: Terminal) -> str:
    from forge.pins.pinning import Outcome

    added: list[Mirror] = []

    def on_added(mirror: Mirror) -> None:
        announce(mirror, terminal)
        added.append(mirror)

    with scheduling(work.store, terminal.error) as scheduler:
        counts = Counter(failures.sift(work.pin(scheduler, choices, on_added)))
        finish_imports(scheduler, added, terminal)
        finish_submodules(scheduler, submodules.due_with_pins(work.store) + added, terminal)
    ours, theirs = counts[Outcome.FROM_SITE], counts[Outcome.FROM_UPSTREAM]
    summary = f"Pinned {counted(ours + theirs, 'URL')}"
    summary += f": {ours:,} made here, {theirs:,} downloaded." if ours + theirs else "."
    earlier = counts[Outcome.ALREADY]
    return summary + (f" {earlier:,} pinned before." if earlier else "")


def _check(work: "PinList", failures: _Failures) -> str:
    places = list(failures.sift(work.check()))
    summary = f"{counted(len(places), 'URL')} {'gives its' if len(places) == 1 else 'give their'}"
    unpinned = sum(place.pin is None for place in places)
    private = sum(place.mirror.options.private for place in places)
    summary += " bytes" + (f", {unpinned:,} of them without a pin." if unpinned else ".")
    return summary + (f" Clients need a token for {private:,}." if private else "")


def _list(store: Store, as_json: bool) -> None:
    holders = [mirror for mirror in registry.all_mirrors(store) if mirror.has_pins]
    with store.db.reading() as connection:
        found = [(each, pin) for each in holders for pin in pins.every(connection, each.id)]
    if as_json:
        click.echo(json.dumps([_fields(mirror, pin) for mirror, pin in found], indent=2))
    else:  # in the layout of a pins file, so that another site can be given the same
        for _, pin in found:
            click.echo(f"{pin.sha256}  {pin.url}")


def _fields(mirror: Mirror, pin: Pin) -> dict[str, object]:
    return {
        "url": pin.url,
        "sha256": pin.sha256,
        "sha512": pin.sha512,
        "size": pin.size,
        "origin": pin.origin,
        "mirror": mirror.name,
        "commits": pin.commit_ids,
        "pinned_at": f"{datetime.fromtimestamp(pin.pinned_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
    }


@click.command()
@click.argument("urls", metavar="URL...", nargs=-1, required=True)
@data_dir_option
def unpin(urls: tuple[str, ...]) -> None:
    """Lift pins. Each URL then gives whatever its tag, branch or release gives today."""
    from forge.pins.lifting import unpin as lift
    from forge.web.operator import open_local_site

    terminal, is_whole = Terminal(verbose=True), True
    with data_folder() as store, open_local_site(store) as site:
        for url in urls:
            try:
                lifted = lift(store, site, clean_url(url))
            except ForgeError as error:
                terminal.error(f"{without_tokens(url)}: {error}")
                is_whole = False
            else:
                terminal.news(f"Unpinned {lifted.url}, which gave SHA-256 {lifted.sha256}")
    raise SystemExit(0 if is_whole else 1)
