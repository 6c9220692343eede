"""Callbacks in the manner of Unicorn, and breakpoints."""

from __future__ import annotations

import bisect
import enum
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spulab.simulator.machine import HOOKED_LOADS, HOOKED_STORES, LONGEST_BLOCK


class Hook(enum.IntFlag):
    """What a callback is told of. Kinds with the same arguments may be joined with `|`."""

    CODE = 1
    """`callback(spu, address, size, user_data)`, before each instruction."""
    MEM_READ = 2
    """`callback(spu, access, address, size, value, user_data)`, before each load."""
    MEM_WRITE = 4
    """The same, before each store. `value` is the quadword as a 128-bit integer."""
    STOP = 8
    """`callback(spu, code, user_data)`, at each `stop`. If it returns True, the program goes on."""


class Greeting(enum.IntEnum):
    """What has had its turn at the instruction that is next."""

    NOTHING = 0
    BREAKPOINT = 1
    HOOKS = 2


class Registered(NamedTuple):
    kinds: Hook
    callback: Callable[..., Any]
    span: range
    user_data: object


class Hooks:
    def __init__(self) -> None:
        self.registered: dict[int, Registered] = {}
        self.breakpoints: set[int] = set()
        self.on_code = False
        """Whether there is a breakpoint or a code hook."""
        self.kinds = Hook(0)
        self._handles = itertools.count(1)
        self._stops: list[int] = []
        """In order, the addresses of the instructions that have a breakpoint or a code hook."""

    def add(self, hook: Registered) -> int:
        handle = next(self._handles)
        self.registered[handle] = hook
        return handle

    def changed(self, flags: NDArray[np.uint8]) -> None:
        """Brings the summaries and the local store's flags up to date."""
        stops = set(self.breakpoints)
        flags &= 0xFF ^ (HOOKED_LOADS | HOOKED_STORES)
        self.kinds = Hook(0)
        for kinds, _, span, _ in self.registered.values():
            self.kinds |= kinds
            if kinds & Hook.CODE:
                stops.update(range(span.start + 3 & -4, span.stop, 4))
            flag = HOOKED_LOADS * bool(kinds & Hook.MEM_READ) | HOOKED_STORES * bool(kinds & Hook.MEM_WRITE)
            flags[span.start >> 4 : span.stop + 15 >> 4] |= flag
        self._stops = sorted(stops)
        self.on_code = bool(stops)

    def free_run(self, address: int) -> int:
        """How many instructions from `address` have neither a breakpoint nor a code hook."""
        index = bisect.bisect_left(self._stops, address)
        if index == len(self._stops):
            return LONGEST_BLOCK
        return min((self._stops[index] - address) // 4, LONGEST_BLOCK)

    def call(self, kind: Hook, start: int, size: int, *arguments: object) -> bool:
        """Calls the hooks of this kind whose range meets the given one. True if any returned True."""
        handled = False
        for handle, hook in tuple(self.registered.items()):
            # An earlier hook may have deleted this one.
            if (
                handle in self.registered
                and kind in hook.kinds
                and hook.span.start < start + size
                and start < hook.span.stop
            ):
                handled |= hook.callback(*arguments, hook.user_data) is True
        return handled
