"""Naming, building and caching source archives."""
