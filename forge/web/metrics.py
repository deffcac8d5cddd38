"""What Prometheus is told. docs/deployment.md lists the names, which are public."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import prometheus_client
from flask import request
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, values
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from forge.archives.spec import Archive
from forge.base.slots import Slots
from forge.db import mirrors
from forge.db.engine import StorageError
from forge.records.checksums import ARCHIVE
from forge.records.mirrors import Token
from forge.records.status import KeptUsage
from forge.store.folder import Store
from forge.web.status.disk import KeptSums
from forge.web.status.gauges import site_gauges

KIND_KEY = "forge.kind"
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_AGE, _FAILURES = "forge_mirror_last_success_age_seconds", "forge_mirror_sync_failures"
_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_REQUEST_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_BUILD_BUCKETS = (0.1, 0.5, 1, 2.5, 10, 30, 120, 600)
# The label `kind`, by the name of a view's blueprint.
_KINDS = {
    "downloads": "archive",
    "assets": "asset",
    "webhooks": "hook",
    **{name: name for name in ("branches", "tags", "releases", "raw", "clone", "lfs", "service")},
    **dict.fromkeys(("tree", "file", "log", "commits", "compare", "switcher", "patches"), "code"),
    **dict.fromkeys(("find_file", "search"), "code"),
    **dict.fromkeys(("pull", "pull_list", "pull_changes", "pull_patches"), "pulls"),
}


def note_kind(_error: BaseException | None) -> None:
    """Leaves the label `kind` for the server, which alone knows when a response ends."""
    name = request.blueprint or ""
    request.environ[KIND_KEY] = "api" if name.startswith("api") else _KINDS.get(name, "other")


class Metrics:
    def __init__(self, shared_folder: Path | None) -> None:
        """With several workers, each counts in files of that folder, which any of them can sum."""
        os.environ.pop(_FOLDER_VARIABLE, None)
        if shared_folder:  # the library takes it in no other way
            os.environ[_FOLDER_VARIABLE] = str(shared_folder)
        values.ValueClass = values.get_value_class()
        prometheus_client.disable_created_metrics()
        self._reports = Slots(running=1, waiting=100)
        own = CollectorRegistry()
        self._counted: Collector = MultiProcessCollector(None) if shared_folder else own
        self._requests = Histogram(
            "forge_request_duration_seconds",
            "Time until a response was handed over for sending.",
            ("kind", "status"),
            buckets=_REQUEST_BUCKETS,
            registry=own,
        )
        self._builds = Histogram(
            "forge_archive_build_duration_seconds",
            "Time that archives took to build.",
            ("format", "outcome"),
            buckets=_BUILD_BUCKETS,
            registry=own,
        )
        self._ahead = Counter(
            "forge_archives_ahead",
            "Archives of new tags that were to be built before anyone asked.",
            ("outcome",),
            registry=own,
        )
        self._ahead.labels("built")  # so that the series exists, at zero, before the first tag
        self._hits = Counter("forge_cache_hits", "Files found in the cache.", registry=own)
        self._misses = Counter("forge_cache_misses", "Files not found there.", registry=own)

    def count_request(self, kind: str, status: int, seconds: float) -> None:
        self._requests.labels(kind, status).observe(seconds)

    def count_lookup(self, *, is_hit: bool) -> None:
        (self._hits if is_hit else self._misses).inc()

    def count_ahead(self, outcome: str) -> None:
        self._ahead.labels(outcome).inc()

    @contextmanager
    def timing_build(self, archive: Archive) -> Iterator[None]:
        started, outcome = time.monotonic(), "failure"
        try:
            yield
            outcome = "success"
        finally:
            self._builds.labels(archive.format, outcome).observe(time.monotonic() - started)

    def report(
        self, store: Store, kept: KeptSums, visitor: Callable[[], Token | None], *, per_mirror: bool
    ) -> bytes:
        """Answers even while the database is down, which is when metrics are most needed."""
        with self._reports.take():
            try:
                token = visitor()
                sums = _from_database(store, kept, token)
                lines = _freshness(store, token) if per_mirror else ""
            except StorageError:
                sums, lines = [], ""
            up = GaugeMetricFamily("forge_database_up", "1 if it answers.", int(bool(sums)))
            found = [*self._counted.collect(), *_disk_use(store), up, *sums]
            return prometheus_client.generate_latest(_Found(found)) + lines.encode()


class _Found(Collector):
    """Hands metrics that are already collected to `generate_latest`."""

    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def _disk_use(store: Store) -> Iterator[Metric]:
    used, limit = store.cache.space.used(), store.settings.cache_size
    yield GaugeMetricFamily("forge_cache_bytes", "Size of the cache.", used)
    yield GaugeMetricFamily("forge_cache_limit_bytes", "The setting cache_size.", limit)


def _from_database(store: Store, sums: KeptSums, token: Token | None) -> list[Metric]:
    with store.db.reading() as connection:
        kept = sums.read(connection)
        of_site = site_gauges(store, connection, kept) if token and token.all_mirrors else []
    return [*_kept_sizes(kept), *of_site]


def _kept_sizes(kept: KeptUsage) -> list[Metric]:
    archives, files = kept.by_kind[ARCHIVE], kept.total
    return [
        GaugeMetricFamily("forge_kept_archives_bytes", "Size of the kept archives.", archives),
        GaugeMetricFamily("forge_kept_files_bytes", "Size of all kept files.", files),
    ]


def _freshness(store: Store, token: Token | None) -> str:
    """Each mirror's gauges, as text. The library would take ten times as long to format them."""
    with store.db.reading() as connection:
        visible = mirrors.freshness(connection, token)
    now = int(time.time())
    ages = [_heading(_AGE, "Time since the last successful sync, or since the mirror was added.")]
    failures = [_heading(_FAILURES, "Failed syncs in a row.")]
    for name, since, failure_count in visible:
        label = name.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
        ages.append(f'{_AGE}{{mirror="{label}"}} {max(0, now - since)}.0\n')
        failures.append(f'{_FAILURES}{{mirror="{label}"}} {failure_count}.0\n')
    return "".join(ages + failures)


def _heading(gauge: str, meaning: str) -> str:
    return f"# HELP {gauge} {meaning}\n# TYPE {gauge} gauge\n"
