"""Upstreams' addresses, and the clients of their APIs, downloads and Git LFS servers."""
