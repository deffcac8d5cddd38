from benchmarks.cluster import exercise
from tests.support.effort import scaled


def test_a_cluster_survives_two_kills_and_a_crash_of_postgresql(tmp_path, postgresql):
    pushes = scaled(60, 200)
    found = exercise(tmp_path, f"file://{tmp_path}", postgresql, 6, pushes, interval="2s")
    assert found["refused"] > 0
    assert found["tips"] > found["kept"] > 0
