"""Reads merge requests from GitLab's API."""
