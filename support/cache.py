"""Results that are slow to make, kept by the hash of what made them.

The cache only ever saves time: an entry that is damaged, missing or cannot be written is made again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
from pathlib import Path

from spulab.support.errors import SpuError
from spulab.support.files import read_bytes, write_atomically

_SEAL_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("SPULAB_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("spulab")


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def source_digest(*names: str) -> str:
    """A hash of these modules' or packages' source, so that a change to it makes its old results stale."""
    hashed = hashlib.sha256()
    for spec in map(importlib.util.find_spec, names):
        assert spec is not None
        inside = [
            file for folder in spec.submodule_search_locations or () for file in Path(folder).rglob("*.py")
        ]
        for file in sorted(inside) or [Path(str(spec.origin))]:
            hashed.update(file.read_bytes())
    return hashed.hexdigest()


def fetch(kind: str, key: str) -> bytes | None:
    try:
        entry = read_bytes(cache_folder() / kind / key)
    except SpuError:
        return None
    content = entry[_SEAL_BYTES:]
    return content if entry[:_SEAL_BYTES] == _seal(key, content) else None


def store(kind: str, key: str, content: bytes) -> None:
    with contextlib.suppress(SpuError):
        write_atomically(cache_folder() / kind / key, _seal(key, content) + content, updating=True)


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
