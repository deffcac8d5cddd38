"""Mirrors the submodules that a mirror's branches, tags and pins refer to."""
