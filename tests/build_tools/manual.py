"""The settings that the manual gives for each tool."""

import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/build-tools.md"
HOST = "forge.example.org"
GITHUB_HOSTS = ("github.com", "api.github.com")


def snippet(heading, number=0):
    """A block of code from the manual's section about a tool."""
    section = MANUAL.read_text().partition(f"\n## {heading}")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[number]
