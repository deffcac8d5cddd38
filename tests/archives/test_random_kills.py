"""Downloads from two servers, among kills, forgets, removals and deletions of the cache."""

import base64
import hashlib
import random
import shutil
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.effort import scaled, seed
from tests.support.unpack import SUFFIXES, files_from_git, files_of

KILLS = scaled(6, 200)
SECRET = "HUNTER2"
SETTINGS = {"FORGE_CACHE_SIZE": "3MB", "FORGE_RATE_LIMIT": "off"}  # so that most requests build


class Downloads:
    """Judges every answer that arrives whole."""

    def __init__(self, upstream):
        self.upstream = upstream
        self.files = {ref: files_from_git(upstream, ref) for ref in ("main", "plain", "subst")}
        self.leaks = []
        self.forgotten = set()
        self.servers = []
        self.hashes = {}
        self.statuses = Counter()
        self.stop = threading.Event()

    def run(self, rng):
        with httpx.Client(timeout=120, trust_env=False, verify=False) as client:
            while not self.stop.is_set():
                ref = rng.choice(["main", "plain", "subst", *self.leaks[-2:]])
                path = f"/{rng.choice(['up', 'spare'])}/archive/{ref}.{rng.choice(SUFFIXES)}"
                must_be_gone = ref in self.forgotten
                try:
                    response = client.get(rng.choice(self.servers) + path)
                except httpx.TransportError:  # the server was killed, and the client can tell
                    time.sleep(0.02)
                    continue
                self.statuses[response.status_code] += 1
                may_be_gone = ref in self.leaks or path.startswith("/spare")
                allowed = {404} if must_be_gone else {200, 404} if may_be_gone else {200}
                assert response.status_code in allowed, path
                if response.status_code == 200:
                    self.judge(path, ref, response)

    def judge(self, path, ref, response):
        assert files_of(response.content) == self.files[ref], path
        digest = base64.b64encode(hashlib.sha256(response.content).digest()).decode()
        assert self.hashes.setdefault(path, digest) == digest, path
        assert ref == "main" or response.headers["Repr-Digest"] == f"sha-256=:{digest}:"


def run_killed_or_whole(forge, rng, *arguments):
    """Returns whether it was killed in the middle of its work."""
    with forge.spawn(*arguments, stdout=subprocess.DEVNULL) as command:
        while not any(forge.data.glob("repos/*/destroying")) and command.poll() is None:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.15))
        command.kill()
    return any(forge.data.glob("repos/*/destroying"))


def leak_and_forget(forge, upstream, downloads, rng):
    base = rng.choice(["plain", "subst"])
    commit = upstream.commit("leak", {"password": SECRET}, parents=[f"{base}^0"])
    downloads.files[commit] = files_from_git(upstream, commit)
    forge.run("sync", "up")
    downloads.leaks.append(commit)
    upstream.delete("refs/heads/leak")
    forge.run("sync", "up")
    time.sleep(rng.uniform(0, 0.3))
    if rng.random() < 0.7 or run_killed_or_whole(forge, rng, "forget", "up", commit):
        forge.run("forget", "up", commit)
    downloads.forgotten.add(commit)


def remove_and_add(forge, upstream, downloads, rng):
    forge.run("remove", "spare")
    forge.run("add", upstream, "--name", "spare")


def delete_the_cache(forge, upstream, downloads, rng):
    shutil.rmtree(forge.data / "cache", ignore_errors=True)


def test_no_wrong_200(forge, upstream):
    rng = random.Random(seed(11))
    upstream.set("refs/tags/plain", upstream.commit(files={"noise": rng.randbytes(700_000)}))
    substituting = {".gitattributes": "v export-subst\n", "v": "$Format:%H$"}
    upstream.set("refs/tags/subst", upstream.commit(files=substituting))
    upstream.commit()
    for name in ("up", "spare"):
        forge.run("add", upstream, "--name", name)
    downloads = Downloads(upstream)
    upsets = (leak_and_forget, remove_and_add, delete_the_cache)

    with forge.serve(**SETTINGS) as survivor, ThreadPoolExecutor(3) as pool:
        downloads.servers = [survivor.url]
        clients = [pool.submit(downloads.run, random.Random(rng.random())) for _ in range(3)]
        try:
            for number in range(KILLS):
                with forge.serve(**SETTINGS) as victim:
                    downloads.servers = [survivor.url, victim.url, victim.url]
                    upsets[number % 3](forge, upstream, downloads, rng)
                    time.sleep(rng.uniform(0, 0.3))
                    victim.process.kill()
                    downloads.servers = [survivor.url]
                if any(client.done() for client in clients):
                    break
        finally:
            downloads.stop.set()
        [client.result() for client in clients]

    print(f"{KILLS} kills; answers by status: {dict(downloads.statuses)}")
    assert downloads.statuses[200] > KILLS
    assert forge.files_holding(SECRET) == []
    assert "FAIL" not in forge.run("doctor")
