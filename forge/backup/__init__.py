"""Backups: a consistent copy of a running site, and the way back from one."""
