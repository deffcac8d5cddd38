"""A client of Git LFS servers: where a repository's server is, and what it answers."""
