"""The body of a demand's work. The caller holds the lock that `kinds.py` names."""

from forge.mirror.progress import Report
from forge.records.demands import DemandMet
from forge.store.folder import Store


def run_demand(store: Store, key: str, report: Report) -> DemandMet | None:
    # Imported late: most runs from cron find nothing due.
    from forge.mirror.demand.meeting import meet

    return meet(store, key, report)
