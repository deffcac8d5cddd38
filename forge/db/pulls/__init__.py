"""The tables and queries of pull requests."""
