"""Encoders that turn the tar stream of a branch into an archive on all cores."""
