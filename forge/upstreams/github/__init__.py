"""Reads pull requests from GitHub's API."""
