"""The read-only part of GitHub's REST API that build tools call."""
