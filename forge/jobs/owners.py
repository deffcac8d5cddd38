"""Lists an owner, and adds its repositories. The caller holds the lock that `kinds.py` names."""

import time
from functools import partial

from forge.base.errors import Cause, SyncError
from forge.db.engine import StorageError
from forge.db.owners import states as owners
from forge.jobs.parallel import Job, run_jobs
from forge.mirror.owners.timetable import interval_of, retry_time
from forge.mirror.progress import Report, as_sync_error
from forge.mirror.schedule import delay_after_success
from forge.records.owners import Owner, OwnerNews
from forge.store.folder import Store
from forge.upstreams.errors import RateLimitedError


def run_owner(store: Store, key: str, report: Report) -> OwnerNews | None:
    with store.db.reading() as connection:
        owner = owners.find(connection, key)
    if not owner:
        return None
    try:
        return _follow(store, owner, report)
    except StorageError:
        raise
    except RateLimitedError as pause:
        error = SyncError(Cause.OTHER, "the API's rate limit is spent; a token raises it")
        retry_at = pause.until
    except Exception as failure:
        error = as_sync_error(failure)
        retry_at = retry_time(owner, store.settings, owner.failures + 1)
    with store.db.writing() as connection:
        owners.record_end(connection, key, retry_at, error=str(error), failures=owner.failures + 1)
    raise error


def _follow(store: Store, owner: Owner, report: Report) -> OwnerNews:
    # Imported late: most runs from cron find nothing due.
    from forge.mirror.owners.following import Following
    from forge.mirror.owners.listing import read_listing

    started_at = int(time.time())
    following = Following(store, owner.options, read_listing(store, owner.options, report))
    with store.db.writing() as connection:
        owners.LEDGER.note(connection, owner.key, listed_at=started_at)
    jobs = [
        Job(str(each.host_id), partial(following.add, each)) for each in following.update_known()
    ]
    # All of them end before a failure is raised, since the owner's lock goes with this call.
    ended = list(run_jobs(jobs, store.settings.sync_jobs, lambda _, progress: report(progress)))
    for _, result in ended:
        if isinstance(result, Exception):
            raise result
    errors = sorted(following.errors)
    error = errors[0] if errors else None
    if len(errors) > 1:
        error = f"{error} (and {len(errors) - 1:,} more)"
    due_at = int(time.time()) + delay_after_success(interval_of(owner, store.settings))
    with store.db.writing() as connection:
        owners.record_end(connection, owner.key, due_at, error=error, failures=0)
    return following.news._replace(has_failures=bool(errors))
