"""Follows organisations, groups and users, and mirrors their repositories."""
