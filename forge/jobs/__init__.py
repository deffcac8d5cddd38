"""Runs syncs and imports, for cron, the server and `forge worker`."""
