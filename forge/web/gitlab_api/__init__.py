"""The read-only part of GitLab's REST API, version 4. Only here do its field names appear."""
