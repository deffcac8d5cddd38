"""Adding, syncing and removing mirrors: the only writer of repositories."""
