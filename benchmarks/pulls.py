"""The list of 100,000 pull requests, beside the branches page of the same mirror."""

import random
import shutil
import time
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from benchmarks import measure, servers
from benchmarks.bench import Bench
from benchmarks.upstreams import SPAN_SECONDS, WORDS
from forge.db import mirrors
from forge.db.pulls import states as pull_states
from forge.db.pulls.heads import summary_values
from forge.db.pulls.imports import label_rows
from forge.db.pulls.tables import pull_facts, pull_labels, pulls
from forge.db.rows import insert_all
from forge.db.sqlite import SqliteDatabase
from forge.records.pulls import Details, Label, State, User

COUNT = 100_000

_LETTERS = "eeetttaaooiinnsrrlcdumpfghbvk_"
_LABELS = [Label(f"module: {a} {b}", "0e8a16") for a in WORDS for b in WORDS]
_COMMON_LABEL = Label("triaged", "fbca04")
_VARIANTS = {
    "first page": "",
    "Merged": "state=merged",
    "Closed": "state=closed",
    "All": "state=all",
    "middle page of All": "state=all&page=2500",
    "middle page of Merged": "state=merged&page=1750",
    "last page of All": "state=all&page=99999999",
    "Open, oldest update first": "sort=updated_asc",
    "middle page of Merged, by update": "state=merged&sort=updated_desc&page=1750",
    "search with many matches": "search=cuda",
    "middle page of that search": "search=cuda&page=350",
    "that search, by update": "search=cuda&sort=updated_desc",
    "search for two words": "search=cuda+export",
    "search with one match": "search=%2342424",
    "search with no match": "search=nowhere",
    "label on half of them": "label=triaged",
    "middle page of that label": "label=triaged&page=1250",
    "that label, by update": "label=triaged&sort=updated_desc",
    "label on few": "label=module:+cuda+lint",
    "two labels": "label=triaged&label=module:+cuda+lint",
    "author of a tenth": "author=dev0",
    "author of few": "author=dev442",
    "label, author and word": "search=label:triaged+author:dev0+cuda",
    "label and word": "search=label:triaged+cuda",
    "target branch": "search=base:main",
    "a phrase": "search=%22in+cuda%22",
    "without a label": "search=-label:triaged",
    "no label": "search=no:label",
    "drafts": "search=is:draft",
    "milestone of a tenth": "search=milestone:3",
    "All, by comments": "state=all&sort=comments_desc",
}


def run(bench: Bench) -> None:
    with servers.forge(_with_pulls(bench)) as forge:
        base = f"{forge.url}/large/-"
        urls = [f"{base}/branches/all", *(f"{base}/merge_requests?{v}" for v in _VARIANTS.values())]
        branches, *lists = measure.medians(*(partial(measure.render, u) for u in urls), rounds=21)
    for name, sample in zip(_VARIANTS, lists, strict=True):
        measure.share_of_time(f"Pull requests, {name}", sample, "the branches page", branches)


def _with_pulls(bench: Bench) -> Path:
    """The list reads no commits, so the rows are written directly."""
    mirrored, data = bench.mirrored(), bench.fresh("data-pulls")
    shutil.copytree(mirrored, data, ignore=shutil.ignore_patterns("repos"))
    (data / "repos").symlink_to(mirrored / "repos")
    measure.run(servers.forge_command(data, "edit", "large", "--pulls"))
    database, described = SqliteDatabase(data / "forge.db"), list(_generate())
    with database.writing() as connection:
        [mirror] = mirrors.every(connection)
        insert_all(connection, pulls, (_row(mirror.id, details) for details in described))
        labels = (row for each in described for row in label_rows(mirror.id, each))
        insert_all(connection, pull_labels, labels)
        insert_all(connection, pull_facts, (_milestone_row(mirror.id, each) for each in described))
        pull_states.recount(connection, mirror.id)
    database.close()
    return data


def _generate() -> Iterator[Details]:
    rng, start = random.Random(1), int(time.time()) - SPAN_SECONDS
    # As in real titles, a few words are everywhere and most are rare.
    names = ["".join(rng.choices(_LETTERS, k=rng.randint(4, 11))) for _ in range(50_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(names) + 1)))
    for number in range(1, COUNT + 1):
        created_at = start + SPAN_SECONDS * number // COUNT
        is_open = rng.random() < (0.3 if number > COUNT * 0.95 else 0.005)
        area, subject = rng.choices(WORDS, k=2)
        first, second, third, fourth, fifth = rng.choices(names, cum_weights=zipf, k=5)
        yield Details(
            number,
            title=f"[{area}] Fix {first} {second} in {subject} {third} for {fourth} {fifth}",
            state=State.OPEN if is_open else State.MERGED if rng.random() < 0.7 else State.CLOSED,
            author=User(f"dev{0 if rng.random() < 0.1 else rng.randrange(1, 3000)}"),
            created_at=created_at,
            updated_at=created_at + int(rng.expovariate(1 / 10**6)),
            source_branch=f"gh/dev-{number % 300}/{number}/orig",
            target_branch="main" if rng.random() < 0.9 else f"release/{number // 10_000}",
            milestone=str(number // 10_000),
            is_draft=is_open and number % 5 == 0,
            head_id=rng.randbytes(20).hex(),
            labels=(*rng.sample(_LABELS, rng.randrange(4)), *[_COMMON_LABEL][: rng.randrange(2)]),
        )


def _row(mirror_id: int, details: Details) -> dict[str, object]:
    plain = ("number", "state", "created_at", "updated_at", "source_branch", "target_branch")
    return {
        **summary_values(details.number, details.title, details.author.login),
        **{name: getattr(details, name) for name in (*plain, "head_id", "is_draft")},
        "mirror_id": mirror_id,
        "ref": f"refs/pull/{details.number}/head",
        "is_imported": True,
        "comment_count": details.number % 12,
        "labels": pull_states.as_json(details.labels),
    }


def _milestone_row(mirror_id: int, details: Details) -> dict[str, object]:
    key = {"mirror_id": mirror_id, "number": details.number}
    return {**key, "kind": "milestone", "value": details.milestone}
