import random
import tracemalloc

from hypothesis import given, settings
from hypothesis import strategies as st

from forge.git.ancestry import compare
from tests.support.effort import scaled
from tests.support.repos import Repo


@st.composite
def histories(draw):
    """The parents of each commit, which come before it."""
    size = draw(st.integers(1, 40))
    earlier = (st.lists(st.integers(0, n - 1), max_size=3, unique=True) for n in range(1, size))
    return [[], *map(draw, earlier)]


def lines_of(parents):
    for commit in reversed(range(len(parents))):
        yield " ".join(map(str, [commit, *parents[commit]])).encode()


@settings(max_examples=300)
@given(histories(), st.randoms())
def test_counts_and_fast_forwards_agree_with_plain_sets(parents, rng):
    ancestors = []
    for commit, own in enumerate(parents):
        ancestors.append({commit}.union(*(ancestors[parent] for parent in own)))
    commits = rng.sample(range(len(parents)), len(parents))
    default = ancestors[commits[0]]
    moves = {(str(old), str(new)) for old in commits for new in commits}

    result = compare(lines_of(parents), str(commits[0]), list(map(str, commits)), moves)

    for commit, own in enumerate(ancestors):
        assert result.counts[str(commit)] == (len(own & default), len(own - default))
    assert result.fast_forwards == {m for m in moves if int(m[0]) in ancestors[int(m[1])]}


def test_memory_is_a_few_integers_a_commit():
    size = scaled(20_000, 100_000)
    parents = [[]] + [[n - 1] if n % 10 else [max(0, n - 7), n - 1] for n in range(1, size)]
    tracemalloc.start()
    result = compare(lines_of(parents), str(size - 1), [str(size - 1), "5"], ())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.counts == {str(size - 1): (size, 0), "5": (6, 0)}
    assert peak < 60 * size


def test_rows_agree_with_git_as_the_history_changes(forge, tmp_path):
    rng, repo = random.Random(1), Repo(tmp_path / "up.git")
    commits = [repo.commit()]
    forge.run("add", repo)
    for _ in range(5):
        for _ in range(12):
            parents = rng.sample(commits[-15:], min(len(commits), rng.choice([1, 1, 2])))
            branch = rng.choice(["main", "main", *"abcdef"])
            commits.append(repo.commit(branch, parents=parents, at=rng.randrange(1, 2**31)))
        forge.run("sync")
        rows = forge.sql(
            "SELECT b.name, default_commit_count - shared, ahead FROM branches b, mirrors"
        )
        assert len(rows) == len(repo.refs())
        main = set(repo.git("rev-list", "main").split())
        for name, behind, ahead in rows:
            own = set(repo.git("rev-list", f"refs/heads/{name.decode()}").split())
            assert (behind, ahead) == (len(main - own), len(own - main))
