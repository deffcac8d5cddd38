from collections import Counter


def pytest_terminal_summary(terminalreporter):
    """Adds up the parts, which may have run in several processes."""
    kills = Counter()
    for outcome in ("passed", "failed"):
        for report in terminalreporter.getreports(outcome):
            kills.update(dict(report.user_properties).get("kills", {}))
    if kills:
        counts = ", ".join(f"{name} {count}" for name, count in sorted(kills.items()))
        terminalreporter.write_line(f"{kills.total()} kills of a running command: {counts}")
