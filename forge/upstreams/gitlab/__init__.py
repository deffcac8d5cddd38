"""Reads merge requests and releases from GitLab's API."""
