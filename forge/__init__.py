"""A lightweight read-only git forge."""

__version__ = "0.1.0"
