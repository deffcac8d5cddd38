"""Bytes for programs: archives, raw files, patches, assets, Git LFS objects and clones."""
