"""Pins: URLs of a build that give the bytes of its hashes for good."""
