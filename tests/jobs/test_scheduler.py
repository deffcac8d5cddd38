"""What every runner gets from the scheduler, tested in this process."""

import threading
import time

import pytest

from forge.base.errors import ForgeError
from forge.base.locks import is_free, locked, locked_if_free
from forge.config.settings import Settings
from forge.db.import_states import ImportOutcome
from forge.db.pulls import states as pull_states
from forge.jobs import parallel
from forge.jobs.kinds import IMPORT, SYNC, Work
from forge.jobs.parallel import Job, Lane, run_jobs
from forge.jobs.scheduler import Scheduler
from forge.mirror.schedule import Priority
from forge.store.folder import open_store


def ignore(*_):
    pass


@pytest.fixture
def scheduler(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store:
        yield Scheduler(store, pytest.fail)


def declare(forge, *names):
    forge.configure("".join(f'[[mirrors]]\nupstream = "/{name}"\n' for name in names))
    return {name: mirror["id"] for name, mirror in forge.mirrors().items()}


def request_import(scheduler, mirror_id, at):
    with scheduler.store.db.writing() as connection:
        pull_states.request_import(connection, mirror_id, at)


def test_requested_work_goes_first_and_failing_work_last(forge, scheduler):
    due_at = {"failing": 300, "later": 3550, "earlier": 3500, "requested": 3000, "idle": 2**40}
    ids = declare(forge, *due_at)
    for name, at in due_at.items():
        times = "last_success_at = 0, next_sync_at = ?, failure_count = ?"
        forge.sql(f"UPDATE mirrors SET {times} WHERE name = ?", at, int(name == "failing"), name)
    request_import(scheduler, ids["idle"], 2)
    assert [(work.key, priority) for work, priority in scheduler.due().items()] == [
        ("syncs:requested", Priority.REQUESTED),
        ("syncs:earlier", Priority.REGULAR),
        ("syncs:later", Priority.REGULAR),
        ("imports:idle", Priority.REGULAR),
        ("syncs:failing", Priority.FAILING),
    ]


def test_threads_start_by_priority_and_a_request_overtakes_waiting_jobs(monkeypatch):
    def job(name, priority):
        return Job(name, ignore, priority=priority)

    def more():
        return [job("c", 1)] if ended == ["a"] else []

    monkeypatch.setattr(parallel, "_ASK_SECONDS", 0)
    ended, jobs = [], [job("failing", -1), job("a", 0), job("b", 0), job("c", 0), job("d", 0)]
    for each, _ in run_jobs(jobs, 1, ignore, more):
        ended.append(each.name)
    assert ended == ["a", "c", "b", "d", "failing"]


def test_a_job_that_is_slow_to_start_keeps_its_place(monkeypatch):
    monkeypatch.setattr(parallel, "SILENT_SECONDS", 0)
    only_one = threading.Lock()

    def work(_report):
        assert only_one.acquire(blocking=False)
        time.sleep(0.1)
        only_one.release()

    jobs = [Job(name, work, lane=Lane("imports", 1)) for name in "ab"]
    assert [result for _, result in run_jobs(jobs, 9, ignore)] == [None, None]


def test_an_import_asked_for_in_the_second_when_one_starts_is_not_lost(forge, scheduler):
    mirror_id, now = declare(forge, "a")["a"], int(time.time())
    work = Work(IMPORT, "a")

    def ask_meanwhile(*_):
        request_import(scheduler, mirror_id, now)
        return ImportOutcome()

    request_import(scheduler, mirror_id, now)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("forge.mirror.pulls.importing._run", ask_meanwhile)
        scheduler.run_if_due(work, ignore)
    assert work in scheduler.due()
    scheduler.run_if_due(work, ignore)
    assert work not in scheduler.due()


def test_cron_is_given_each_piece_of_work_once_and_a_sync_before_its_import(forge, scheduler):
    request_import(scheduler, declare(forge, "a")["a"], 1)
    more = scheduler.each_once()
    given = [[job.key for job in more()] for _ in range(3)]
    assert given == [[("syncs", "a")], [("imports", "a")], []]


def test_running_one_import_does_not_list_the_others(forge, scheduler, monkeypatch):
    ids = declare(forge, "due", "idle")
    request_import(scheduler, ids["due"], 1)
    monkeypatch.delattr(pull_states, "due_imports")
    assert scheduler.run_if_due(Work(IMPORT, "idle"), ignore) is None
    assert scheduler.run_if_due(Work(IMPORT, "due"), ignore) is not None


def test_work_that_cannot_record_its_failure_does_not_spin(forge, scheduler, monkeypatch):
    def fail(*_):
        raise ForgeError("the disk is full")

    declare(forge, "a")
    monkeypatch.setattr("forge.jobs.scheduler._REST_SECONDS", 600)
    with pytest.raises(ForgeError, match="full"):
        scheduler.run_if_due(Work(SYNC, "a"), ignore, fail)
    assert Work(SYNC, "a") in scheduler.due()
    assert scheduler.due_jobs() == []


def test_asking_whether_a_lock_is_free_keeps_nobody_from_it(tmp_path):
    lock, done = tmp_path / "lock", threading.Event()

    def keep_asking():
        while not done.is_set():
            is_free(lock)

    asker = threading.Thread(target=keep_asking)
    asker.start()
    try:
        for _ in range(1000):
            with locked_if_free(lock) as is_ours:
                assert is_ours
                assert not is_free(lock)
    finally:
        done.set()
        asker.join()
    assert is_free(lock)
    with locked(lock), locked_if_free(lock) as is_ours:
        assert not is_ours


def test_a_long_queue_is_asked_for_more_less_often(monkeypatch):
    """Each job takes longer than the usual pause, so at first there would be an ask for each."""
    monkeypatch.setattr(parallel, "_ASK_SECONDS", 0.001)
    monkeypatch.setattr(parallel, "_WAITING_TO_DOUBLE_THE_PAUSE", 1e-6)
    ended, asked_after = [], []

    def more():
        asked_after.append(len(ended))
        return []

    jobs = [Job(name, lambda _report: time.sleep(0.005)) for name in "abcd"]
    for each, _ in run_jobs(jobs, 1, ignore, more):
        ended.append(each)
    assert min(asked_after) >= 3  # only once the last job has left the queue
    assert asked_after[-1] == 4
