"""Turns files into safe HTML: highlighted code, Markdown and reStructuredText."""
