from benchmarks.cluster import exercise


def test_a_cluster_survives_two_kills_and_a_crash_of_postgresql(tmp_path, postgresql):
    found = exercise(tmp_path, f"file://{tmp_path}", postgresql, 6, pushes=100, interval="2s")
    assert found["refused"] > 0
    assert found["tips"] > found["kept"] > 0
