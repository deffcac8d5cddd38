"""Kept files: bytes that cannot be made again, each stored once under its SHA-256."""
