"""The index of Git LFS pointers, and the fetches of their objects."""
