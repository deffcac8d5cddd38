"""Runs two web nodes and two workers under load, kills one of each, and crashes PostgreSQL."""

import contextlib
import hashlib
import io
import random
import subprocess
import tarfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pygit2

from benchmarks import measure
from benchmarks.bench import Bench
from tests.support.postgresql import Postgresql, running_postgresql
from tests.support.site import Forge, Server, serving
from tests.support.tools import wait_until

_SECRET = "of the webhooks"
_PAUSE_SECONDS = 0.1  # between pushes
_RUNNING = "SELECT DISTINCT worker_id FROM procrastinate_jobs WHERE status = 'doing'"


class Upstream:
    """Each commit holds one file, with a text that no other commit has."""

    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self._repository = pygit2.init_repository(path, bare=True, initial_head="main")
        self.tips: dict[str, str] = {}
        self.contents: dict[str, bytes] = {}
        self.push("main")

    def push(self, branch: str) -> None:
        """Commits on top of main, so a second push to any other branch is a force-push."""
        content = f"{self.name} {len(self.contents)}\n".encode() * 100
        tree = self._repository.TreeBuilder()
        tree.insert("file", self._repository.create_blob(content), pygit2.enums.FileMode.BLOB)
        who = pygit2.Signature("Benchmark", "benchmark@example.org")
        parents = [self.tips["main"]] if self.tips else []
        commit = str(self._repository.create_commit(None, who, who, "Push", tree.write(), parents))
        self.contents[commit], self.tips[branch] = content, commit
        self._repository.references.create(f"refs/heads/{branch}", commit, force=True)


class Cluster:
    def __init__(self, folder: Path, forge: Forge, stack: contextlib.ExitStack) -> None:
        self.folder, self.forge, self._stack = folder, forge, stack
        self.nodes = [self.start_node(number) for number in range(2)]
        self.workers = [self._start_worker(number) for number in range(2)]
        self.killed: set[Server] = set()
        self.counts: Counter[str] = Counter()
        self.served: dict[tuple[Upstream, str], str | None] = {}  # each tip's archive's hash
        self.is_calm = False

    def start_node(self, number: int) -> Server:
        log = self.folder / f"node-{number}.log"
        env = {"FORGE_CACHE_DIR": str(self.folder / f"cache-{number}")}
        env |= {"FORGE_RATE_LIMIT": "off", "FORGE_WEBHOOK_SECRET": _SECRET}
        with log.open("a") as stderr:
            command = "serve", "--no-sync", "--port", "0"
            process = self.forge.spawn(*command, env=env, stdout=subprocess.PIPE, stderr=stderr)
        return self._stack.enter_context(serving(process, log))

    def _start_worker(self, number: int) -> tuple[subprocess.Popen[str], int]:
        """Returns the worker's process, and its id in the job queue."""
        with (self.folder / f"worker-{number}.log").open("w") as stderr:
            process = self.forge.spawn("worker", stdout=subprocess.PIPE, stderr=stderr)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        assert process.stdout.readline()
        registered = "SELECT id FROM procrastinate_workers ORDER BY id OFFSET ?"
        [(worker_id,)] = wait_until(lambda: self.forge.sql(registered, number))
        return process, worker_id

    def ask(self, method: str, url: str) -> httpx.Response | None:
        """Asks a random live node, as a load balancer would. Returns None for a 503."""
        while True:
            node = random.choice(self.nodes)
            try:
                response = node.request(method, url, headers={"X-Gitlab-Token": _SECRET})
            except httpx.TransportError:
                if node not in self.killed:
                    raise
                continue
            self.counts["requests"] += 1
            if response.status_code == 503:
                self.counts["refused"] += 1
                return None
            return response.raise_for_status()

    def push_and_notify(self, upstreams: list[Upstream]) -> None:
        """Half of the pushes send a webhook, and the others wait for the interval."""
        upstream, branch = random.choice(upstreams), random.choice(("main", "topic", "topic"))
        self.counts["forced"] += branch != "main" and branch in upstream.tips
        upstream.push(branch)
        self.counts["pushes"] += 1
        if random.random() < 0.5:
            self.ask("POST", f"/-/hooks/{upstream.name}")

    def browse(self, upstreams: list[Upstream]) -> None:
        upstream = random.choice(upstreams)
        listing = self.ask("GET", _branches_url(upstream))
        for tip in _tips_in(listing).values() if listing else ():
            if not self.served.setdefault((upstream, tip), None):
                archive = self.ask("GET", f"/{upstream.name}/archive/{tip}.tar.gz")
                self.served[upstream, tip] = archive and _verified(archive, upstream, tip)

    def keep(self, step: Callable[[list[Upstream]], None], pause: float, *arguments) -> None:
        while not self.is_calm:
            step(*arguments)
            time.sleep(pause)

    def kill_one_of_each(self) -> None:
        process, worker_id = self.workers[0]
        wait_until(lambda: (worker_id,) in self.forge.sql(_RUNNING))
        process.kill()
        self.killed.add(self.nodes[0])
        self.nodes[0].process.kill()

    def has_converged(self, upstreams: list[Upstream]) -> bool:
        query = "SELECT m.name, b.name, commit_id FROM mirrors m JOIN branches b ON id = mirror_id"
        pushed = {(u.name, name.encode(), tip) for u in upstreams for name, tip in u.tips.items()}
        return set(self.forge.sql(query)) == pushed


def _branches_url(upstream: Upstream) -> str:
    return f"/api/v4/projects/{upstream.name}/repository/branches"


def _tips_in(listing: httpx.Response) -> dict[str, str]:
    return {branch["name"]: branch["commit"]["id"] for branch in listing.json()}


def _verified(archive: httpx.Response, upstream: Upstream, tip: str) -> str:
    with tarfile.open(fileobj=io.BytesIO(archive.content)) as tar:
        assert tar.extractfile(tar.getmembers()[-1]).read() == upstream.contents[tip], archive.url
    return hashlib.sha256(archive.content).hexdigest()


@contextlib.contextmanager
def _under_load(cluster: Cluster, upstreams: list[Upstream]) -> Iterator[Callable[[int], None]]:
    """Keeps pushing and browsing. Yields a function that waits for a number of further pushes."""
    with ThreadPoolExecutor() as pool:
        clients = [
            pool.submit(cluster.keep, cluster.push_and_notify, _PAUSE_SECONDS, upstreams),
            *(pool.submit(cluster.keep, cluster.browse, 0.05, upstreams) for _ in range(2)),
        ]

        def wait_for_pushes(count: int) -> None:
            goal = cluster.counts["pushes"] + count
            wait_until(
                lambda: cluster.counts["pushes"] >= goal or any(c.done() for c in clients), 600
            )

        try:
            yield wait_for_pushes
        finally:
            cluster.is_calm = True
    for client in clients:
        client.result()


def _check_downloads(cluster: Cluster, upstreams: list[Upstream]) -> None:
    """Checks that both nodes serve the same archive of every tip that was recorded or served."""
    by_name = {upstream.name: upstream for upstream in upstreams}
    recorded = "SELECT name, new_id FROM mirrors JOIN ref_changes ON id = mirror_id"
    tips = {(by_name[name], tip): None for name, tip in cluster.forge.sql(recorded)}
    for (upstream, tip), earlier in (tips | cluster.served).items():
        url = f"/{upstream.name}/archive/{tip}.tar.gz"
        hashes = {_verified(node.fetch(url), upstream, tip) for node in cluster.nodes}
        assert len(hashes | {earlier} - {None}) == 1, url
        cluster.counts["tips"] += 1
    for upstream in upstreams:
        for node in cluster.nodes:
            assert _tips_in(node.fetch(_branches_url(upstream))) == upstream.tips
        for suffix in ("tar.gz", "zip"):  # a branch's archive has encoders of its own
            url = f"/{upstream.name}/-/archive/main/{upstream.name}-main.{suffix}"
            assert len({node.fetch(url).content for node in cluster.nodes}) == 1, url
            cluster.counts["branch archives"] += 1
    assert all(any(cluster.folder.glob(f"cache-{number}/*/*/*.zip")) for number in range(2))


def exercise(
    folder: Path, base_url: str, postgresql: Postgresql, mirrors: int, pushes: int, interval: str
) -> dict[str, float]:
    """Raises unless all is well. `base_url` serves `folder`, where the upstreams are made."""
    upstreams = [Upstream(folder / f"m{number}.git") for number in range(mirrors)]
    with postgresql.database() as url, contextlib.ExitStack() as stack:
        forge = Forge(folder / "data", url)
        cluster, started = Cluster(folder, forge, stack), time.monotonic()
        entries = (
            f'[[mirrors]]\nupstream = "{base_url}/{u.name}.git"\nname = "{u.name}"\n'
            for u in upstreams
        )
        forge.configure(f'sync_interval = "{interval}"\n{"".join(entries)}')
        wait_until(lambda: cluster.has_converged(upstreams), 600)
        figures = {"first syncs": time.monotonic() - started}

        with _under_load(cluster, upstreams) as wait_for_pushes:
            wait_for_pushes(pushes // 4)
            cluster.kill_one_of_each()
            wait_for_pushes(pushes // 4)
            with postgresql.stopped(crash=True):
                wait_for_pushes(pushes // 20)
                wait_until(lambda: cluster.counts["refused"])
            wait_for_pushes(pushes // 5)
            cluster.nodes[0] = cluster.start_node(0)
            wait_for_pushes(pushes // 4)
        started = time.monotonic()
        wait_until(lambda: cluster.has_converged(upstreams), 600)
        figures["convergence"] = time.monotonic() - started

        _check_downloads(cluster, upstreams)
        wait_until(lambda: not {(cluster.workers[0][1],), (None,)} & set(forge.sql(_RUNNING)))
        assert forge.sql("SELECT name, last_error FROM mirrors WHERE failure_count > 0") == []
        assert forge.attempt("doctor").stdout.count("its index agree") == mirrors
        [(figures["kept"],)] = forge.sql("SELECT count(*) FROM kept_tips")
    assert cluster.workers[1][0].returncode == 0
    assert not [log for log in folder.glob("*.log") if "Traceback" in log.read_text()]
    return figures | cluster.counts


def run(bench: Bench, mirrors: int = 200) -> None:
    folder = bench.fresh("upstreams/cluster")
    folder.mkdir()
    with running_postgresql(durable=True) as postgresql:
        found = exercise(folder, f"{bench.daemon}/cluster", postgresql, mirrors, 1000, "20s")
    for work, outcome in {
        f"First syncs of {mirrors} declared mirrors": f"{found['first syncs']:.1f} s",
        "Pushes; forced": f"{found['pushes']:,}; {found['forced']:,}",
        "Requests; answered 503": f"{found['requests']:,}; {found['refused']:,}",
        "From the last push until all had converged": f"{found['convergence']:.1f} s",
        "Tips alike on both nodes; kept ones": f"{found['tips']:,}; {found['kept']:,}",
        "Branch archives alike on both nodes": f"{found['branch archives']:,}",
    }.items():
        measure.row(work, outcome, "", "")
