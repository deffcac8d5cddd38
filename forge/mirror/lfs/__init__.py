"""Fetches the Git LFS objects that a mirror's commits refer to."""
