"""Archives with more than `git archive` gives: submodules, and the content of Git LFS files."""
