"""The tables and queries of releases and their assets."""
