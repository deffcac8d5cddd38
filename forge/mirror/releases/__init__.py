"""Imports a mirror's releases, and fetches their assets."""
