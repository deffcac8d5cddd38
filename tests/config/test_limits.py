"""Each table of limits in the manual holds the numbers of the code, row by row."""

import re
from pathlib import Path

import pytest

from forge.archives import ahead, forms
from forge.cache import ahead as room_ahead
from forge.config import files as config_files
from forge.config import pins_file
from forge.db import search
from forge.db.demand import mirrors as demand_mirrors
from forge.git import (
    changes,
    diffs,
    file_names,
    grep,
    lfs_config,
    mailmap,
    patches,
    remote,
    repository,
    ssh,
    survey,
    trees,
)
from forge.git.submodules import MAX_GITMODULES_BYTES
from forge.jobs import kinds, parallel
from forge.markup import files, plain, pool, sandbox
from forge.mirror import names, sync
from forge.mirror.lfs import index as lfs_index
from forge.mirror.releases import listing as release_listing
from forge.mirror.submodules import following, reading
from forge.records import demands, fetching, mirrors, submodules
from forge.server import http
from forge.upstreams import address, client, download, owner_listing, paging, strangers, values
from forge.upstreams.http.client import SILENCE_SECONDS
from forge.upstreams.lfs import client as lfs_client
from forge.upstreams.lfs import rounds
from forge.web import compression, gate, last_commits, routing
from forge.web.display import diffs as diff_pages
from forge.web.display import local_links, marking, references, whole_pages
from forge.web.pages import compare, log_arguments, releases, tree
from forge.web.pages import search as text_search
from forge.web.pulls import page, prose, wish
from forge.web.transfers import lfs_api, wishes

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "minutes": 60}
LIMITS = {
    "settings.md": [
        [names.MAX_NAME_CHARS, mirrors.MAX_NAME_SEGMENTS],
        [address.MAX_ADDRESS_CHARS],
        [remote.MAX_LISTING_BYTES],
        [sync.LEAST_FREE_BYTES],
        [parallel.MAX_JOBS_AT_ONCE, parallel.IMPORTS_AT_ONCE],
        [config_files.MAX_FILE_BYTES],
        [routing.MAX_URL_BYTES, routing.MAX_URL_SEGMENTS],
        [http.MAX_HEADER_BYTES, http.MAX_BODY_BYTES],
        [search.MAX_SEARCH_CHARS],
        [repository.MAX_SUMMARY_CHARS],
        [gate.MAX_WAITING],
        [compression.SMALLEST_BYTES, compression.LARGEST_BYTES],
        [whole_pages.MAX_BYTES],
        [http.MAX_CONNECTIONS],
    ],
    "archives.md": [
        [survey.MAX_PATHS, survey.MAX_PATH_BYTES],
        [survey.MAX_DEPTH],
        [],  # a setting
        [submodules.MAX_SUBMODULES, submodules.MAX_DEPTH],
        [],  # names
        [],  # the heading of the next table
        [ahead.MOST_TAGS, forms.MOST_FORMS],
        [forms.MOST_DOWNLOADS, forms.MOST_DAYS],
        [ahead.MOST_HOURS],
        [room_ahead.SHARE_PERCENT, room_ahead.IDLE_DAYS],
    ],
    "browsing.md": [
        [files.MAX_FILE_BYTES],
        [files.MAX_LINES],
        [plain.MAX_LINE_CHARS],
        [files.MAX_HIGHLIGHTED_CHARS],
        [pool.SECONDS, sandbox.MEMORY_BYTES],
        [tree.ENTRIES_ON_A_PAGE, trees.MAX_TREE_BYTES],
        [last_commits.MOST_SECONDS, last_commits.MAX_ENTRIES],
        [file_names.MAX_FOUND, file_names.MAX_LISTING_BYTES],
        [grep.MAX_FILES, grep.MAX_SECONDS],
        [
            text_search.LINES_OF_A_FILE,
            text_search.LINES_OF_A_CHOSEN_FILE,
            marking.MAX_EXCERPT_CHARS,
            grep.MAX_OUTPUT_BYTES,
        ],
        [diff_pages.FILES_ON_A_PAGE, diff_pages.LINES_ON_A_PAGE],
        [diffs.MAX_FILE_LINES, diffs.MAX_FILE_BYTES],
        [diffs.MAX_LINES, diffs.MAX_BYTES],
        [diff_pages.MAX_LONE_LINES, diff_pages.MAX_LONE_BYTES],
        [diffs.MAX_FILES],
        [mailmap.MAX_MAILMAP_BYTES, log_arguments.MAX_ALIASES],
        [diffs.MAX_TEXT_BYTES],
        [compare.COMMITS_ON_A_PAGE],
        [repository.MAX_MESSAGE_BYTES],
        [changes.MAX_CHANGED_PATHS, changes.MAX_DEPTH],
        [changes.MAX_REPEATED_BYTES],
        [patches.MAX_PATCH_BYTES],
        [trees.MAX_LISTING_BYTES],
        [gate.MAX_GIT_MEMORY_BYTES],
        [local_links.MOST_ADDRESSES, local_links.MOST_MIRRORS],
        [local_links.MOST_IMAGES],
        [references.MOST_REFERENCES, references.MOST_PROJECTS],
    ],
    "mirroring.md": [
        [owner_listing.MAX_REPOSITORIES, owner_listing.MAX_PAGES],
        [],  # the heading of the next table
        *[[]] * 4,  # settings
        [demands.MAX_OPEN_DEMANDS],
        [demand_mirrors.MAX_INVITATIONS],
        [
            demands.SECONDS_REMEMBERED,
            demands.SECONDS_REMEMBERED_IN_A_MIRROR,
            demands.SECONDS_AFTER_FAILURE,
        ],
        [fetching.SECONDS_TO_START, fetching.SECONDS_TO_ANSWER],
    ],
    "pins.md": [
        [pins_file.MAX_LINE_CHARS],
        [strangers.MAX_URL_CHARS],
        [download.MAX_REDIRECTS, download.MAX_ATTEMPTS],
        [SILENCE_SECONDS],
        [],  # settings
    ],
    "pulls.md": [
        [client.MAX_RESPONSE_BYTES, client.RESPONSE_SECONDS],
        [paging.MAX_LIST_ITEMS],
        [values.MAX_TEXT_CHARS],
        [prose.MOST_RENDERED_CHARS],
        [page.ITEMS_ON_A_PAGE, page.COMMITS_ON_A_PAGE],
        [wish.MOST_TERMS],
    ],
    "whole-source.md": [
        [MAX_GITMODULES_BYTES, submodules.MAX_SUBMODULES, submodules.MAX_DEPTH],
        [following.MAX_ADDED_MIRRORS, reading.MAX_LINKS],
        [],  # a setting
        [],  # a setting
        [lfs_index.MAX_POINTERS, lfs_index.MAX_POINTERS // 2],
        [lfs_api.MAX_BATCH_OBJECTS, lfs_api.MAX_BATCH_BYTES],
        [],  # as for assets
        [kind.places(None) for kind in kinds.LFS_FETCHES],
        [lfs_client.BATCH_SIZE],
        [lfs_client.MAX_ANSWER_BYTES, lfs_client.MAX_ANSWER_SECONDS],
        [lfs_config.MAX_LFSCONFIG_BYTES, ssh.MAX_ANSWER_BYTES],
        [lfs_client.TRIES],
        [lfs_client.MAX_PAUSE_SECONDS],
        [rounds.AT_ONCE],
    ],
    "releases.md": [
        [release_listing.MOST_RELEASES],
        [fetching.SECONDS_TO_START],
        [fetching.SECONDS_TO_ANSWER, fetching.SECONDS_BETWEEN_PIECES],
        [wishes.MOST_SECONDS],
        [gate.MAX_WAITING],
        [kind.places(None) for kind in kinds.FETCHES],
        [releases.RELEASES_ON_A_PAGE, releases.ASSETS_IN_A_LIST],
    ],
}


def numbers_in(cell):
    found = re.findall(rf"(?<!about )\b(?<!,)(\d[\d,]*) ?({'|'.join(UNITS)})?", cell)
    return [int(digits.replace(",", "")) * UNITS.get(unit, 1) for digits, unit in found]


@pytest.mark.parametrize("page", LIMITS)
def test_the_manual_states_the_limits_of_the_code(page):
    manual = (Path(__file__).parents[2] / "docs" / page).read_text()
    table = manual.partition("\n## Limits")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| [^|]+ \| ([^|]+) \|", table, re.MULTILINE)[1:]
    assert [numbers_in(cell) for cell in cells] == LIMITS[page]
