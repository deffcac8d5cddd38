"""The bound on every time that forge stores or shows."""

LATEST_TIME = 253402300799  # the end of the year 9999, past which `datetime` raises
