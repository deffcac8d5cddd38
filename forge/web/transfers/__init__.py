"""Bytes for programs: archives, raw files, patches and clones."""
