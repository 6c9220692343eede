"""Reads how often each branch of a file ran, from a run's profile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.scheduler.assembly.source import Source
from spulab.scheduler.ir.function import Tally
from spulab.simulator.profile import PROFILE_FORMAT_VERSION, Profile
from spulab.support.errors import SpuError

_MOST_WORDS = LOCAL_STORE_SIZE // 4


def apply_profile(profile: Profile | Mapping[str, Any], source: Source, *, lenient: bool) -> None:
    """`profile` is a run's, or its `to_dict()`, or a report that has that under "profile".

    `lenient`, rows that do not fit this file are taken to be about another.
    """
    try:
        profile = profile.to_dict() if isinstance(profile, Profile) else dict(profile.get("profile", profile))
        if profile["format"] != "spulab-profile":
            raise ValueError
        if profile["version"] != PROFILE_FORMAT_VERSION:
            raise SpuError(
                f"the profile has version {profile['version']!r}, and only {PROFILE_FORMAT_VERSION} is known"
            )
        rows = [
            (label, int(row["offset"]), Tally(int(row["entries"]), int(row["taken"])))
            for row in profile["branches"]
            if (label := source.labels.get(row["function"]))
        ]
        runs = [
            (label, int(row["offset"]), int(row["size"]), int(row["entries"]))
            for row in profile.get("blocks", ())
            if (label := source.labels.get(row["function"]))
        ]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise SpuError("this is not a profile from `spulab run --profile --json`") from None
    ends = {
        (source.extents[b.function].section, b.offset + 4 * len(b.code) - 4): b
        for b in source.branches.values()
    }
    for start, offset, tally in rows:
        block = ends.get((start.section, start.offset + offset))
        if block is not None:
            block.tally = tally
        elif not lenient:
            raise SpuError(f"the profile is of other code: {start.name} has no branch at {offset:#x}")
    if not rows and not lenient:
        raise SpuError("the profile has no branch of this file's functions")
    blocks = {(source.extents[block.function].section, block.offset): block for block in source.all_blocks()}
    for start, offset, size, entries in runs:
        for at in range(start.offset + offset, start.offset + offset + 4 * min(size, _MOST_WORDS), 4):
            if block := blocks.get((start.section, at)):
                block.entries = entries
