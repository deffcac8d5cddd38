"""Reads pull requests from GitHub's and GitLab's APIs. Only here do their field names appear."""
