"""Files that can be made again, within a limit on their size."""
