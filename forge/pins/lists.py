"""Works through a list of URLs and hashes, side by side, and goes on past any failure."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from forge.base.errors import ForgeError, InvalidInputError
from forge.config.pins_file import Entry
from forge.jobs.parallel import Job, run_jobs
from forge.jobs.scheduler import Scheduler
from forge.mirror.progress import Progress, Report
from forge.mirror.registry import Choices
from forge.pins.locating import Located, locate
from forge.pins.mirroring import Refresher, add_mirror_of
from forge.pins.pinning import Outcome, Pinning
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.links import Link, link_of
from forge.web.operator import LocalSite

Show = Callable[[str, Progress], None]
Added = Mirror | None
T = TypeVar("T")


@dataclass(frozen=True)
class PinList:
    store: Store
    site: LocalSite
    entries: list[Entry]
    show: Show

    def pin(
        self, scheduler: Scheduler, choices: Choices, on_added: Callable[[Mirror], None]
    ) -> Iterator[tuple[Entry, Outcome | Exception]]:
        """Yields each entry's result as it ends. `choices` are for the mirrors that it adds."""
        self._refuse_login_for_several_hosts(choices)
        refresher, failures = Refresher(scheduler), {}
        for job, result in self._add_mirrors(choices):
            if isinstance(result, Exception):
                failures[job.name] = result
            elif result:
                refresher.note_fresh(result)
                on_added(result)

        def pin_one(entry: Entry, report: Report) -> Outcome:
            link = link_of(entry.url)
            if place := locate(self.store, self.site, link):
                return Pinning(self.store, self.site, refresher, place, entry.digest, report).run()
            cause = failures.get(link.repository.lower(), "its mirror has another address")
            raise ForgeError(f"cannot mirror {link.repository}: {cause}")

        return self._each(pin_one)

    def _links(self) -> Iterator[Link]:
        for entry in self.entries:
            with suppress(ForgeError):  # it fails again, and is reported, in its turn
                yield link_of(entry.url)

    def _refuse_login_for_several_hosts(self, choices: Choices) -> None:
        """Nothing says which host it is for, and it would be sent to each."""
        if choices.credential or choices.api_credential or choices.api_url:
            origins = sorted({link.origin for link in self._links()})
            if len(origins) > 1:
                raise InvalidInputError(
                    "a login or an API's address is for one host, but the URLs are of "
                    f"{origins[0]} and {origins[1]}; pin that host's lines by themselves, "
                    "or add its mirrors first"
                )

    def _add_mirrors(self, choices: Choices) -> Iterator[tuple[Job[Added], Added | Exception]]:
        """GitLab's numbers go last, since each may stand for a project that is added by name."""
        missing = self._unmirrored().items()
        for is_by_number in (False, True):
            jobs = (
                Job(repository, partial(add_mirror_of, self.store, self.site, link, choices))
                for repository, link in missing
                if (link.number is not None) == is_by_number
            )
            yield from run_jobs(jobs, self.store.settings.sync_jobs, self.show)

    def _unmirrored(self) -> dict[str, Link]:
        """One link for each repository that has no mirror."""
        missing: dict[str, Link] = {}
        for link in self._links():
            name = link.repository.lower()
            if name not in missing and not locate(self.store, self.site, link):
                missing[name] = link
        return missing

    def check(self) -> Iterator[tuple[Entry, Located | Exception]]:
        """Whether each URL gives its bytes now. It asks no upstream."""
        return self._each(self._check_one)

    def _check_one(self, entry: Entry, report: Report) -> Located:
        link = link_of(entry.url)
        report(Progress(f"Checking {link.address}", on_upstream=False))
        if not (place := locate(self.store, self.site, link)):
            raise ForgeError(f"there is no mirror of {link.repository}")
        if (found := self.site.digest_of(link.address, entry.digest)) != entry.digest:
            raise ForgeError(f"this site gives other bytes, with {found}")
        return place

    def _each(self, work: Callable[[Entry, Report], T]) -> Iterator[tuple[Entry, T | Exception]]:
        """Lines with the same URL are taken one after another, so that the first one counts."""
        groups: dict[str, list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(entry.url, []).append(entry)
        done = 0

        def show(_url: str, progress: Progress) -> None:
            self.show(f"{done:,} of {len(self.entries):,}", progress)

        jobs = (Job(url, partial(_in_turn, work, group)) for url, group in groups.items())
        for job, results in run_jobs(jobs, self.store.settings.sync_jobs, show):
            group = groups[job.name]
            done += len(group)
            each = [results] * len(group) if isinstance(results, Exception) else results
            yield from zip(group, each, strict=True)


def _in_turn(
    work: Callable[[Entry, Report], T], entries: Iterable[Entry], report: Report
) -> list[T | Exception]:
    results: list[T | Exception] = []
    for entry in entries:
        try:
            results.append(work(entry, report))
        except (ForgeError, OSError) as error:
            results.append(error)
    return results
