"""Follows pull requests: their heads through git, and the rest through an API."""
