"""The `forge` command: parse, call, print, exit."""
