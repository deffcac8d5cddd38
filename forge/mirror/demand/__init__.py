"""Fetches what requests have found lacking."""
