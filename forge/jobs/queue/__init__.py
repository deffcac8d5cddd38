"""Runs syncs and imports from a Procrastinate queue. It needs the `postgresql` extra."""
