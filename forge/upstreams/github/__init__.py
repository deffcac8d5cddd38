"""Reads pull requests and releases from GitHub's API."""
