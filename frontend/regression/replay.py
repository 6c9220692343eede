"""Lets a call be run again with no effect outside the machine: on files, streams or the user's hooks."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spulab.simulator.hooks import Hook, Registered
from spulab.simulator.spu import Spu
from spulab.simulator.system.journal import Journal


class _Effect(NamedTuple):
    """What one call of a hook did."""

    answer: object
    changed: NDArray[np.bool_]
    words: NDArray[np.uint32]
    """Of the registers: which changed, and to what."""
    writes: list[tuple[int, bytes]]
    pc: int | None
    queues: Any
    main_memory: Any


class Replay:
    """Within `with`, the first run is real. Each `rewind` makes the next one a copy of it."""

    def __init__(self, spu: Spu) -> None:
        self._spu, self._hooks = spu, spu._driver.hooks
        self._journal = Journal()
        self._effects: dict[tuple[int, int], _Effect] = {}
        self._calls: Counter[int] = Counter()
        self._users = dict(self._hooks.registered)
        self._wrapped = {
            handle: hook._replace(callback=functools.partial(self._call, handle, hook))
            for handle, hook in self._users.items()
        }
        self._left: dict[int, Registered] | None = None

    def __enter__(self) -> Replay:
        self._spu.host._files.journal = self._journal
        self._install(self._wrapped)
        return self

    def __exit__(self, *_: object) -> None:
        self._spu.host._files.journal = None
        left = self._hooks.registered if self._left is None else self._left
        self._install({handle: self._users.get(handle, hook) for handle, hook in left.items()})
        self._left = None

    def rewind(self) -> None:
        if self._left is None:
            self._left = dict(self._hooks.registered)
        self._journal.rewind()
        self._calls.clear()
        self._install(self._wrapped)

    def _install(self, hooks: dict[int, Registered]) -> None:
        self._hooks.registered = dict(hooks)
        self._spu._driver.hooks_changed()

    def _call(self, handle: int, hook: Registered, *arguments: object) -> object:
        self._calls[handle] += 1
        key = handle, self._calls[handle]
        if self._journal.is_replaying:
            return self._apply(self._effects[key]) if key in self._effects else None
        effect = self._observe(functools.partial(hook.callback, *arguments), Hook.STOP in hook.kinds)
        if effect:
            self._effects[key] = effect
        return effect and effect.answer

    def _observe(self, action: Callable[[], object], at_stop: bool) -> _Effect | None:
        spu, host = self._spu, self._spu.host
        registers, pc, queues = spu.regs.copy(), spu.pc, host._queues()
        memory = host._memory.snapshot() if at_stop else None
        with spu._machine.logging_writes() as writes:
            answer = action()
        changed = spu.regs != registers
        new_memory = host._memory.snapshot() if at_stop else None
        effect = _Effect(
            answer,
            changed,
            spu.regs[changed],
            writes,
            None if spu.pc == pc else spu.pc,
            None if host._queues() == queues else host._queues(),
            None if new_memory == memory else new_memory,
        )
        did_something = (
            len(effect.words) or writes or effect.pc is not None or effect.queues or effect.main_memory
        )
        return effect if did_something or answer is True else None

    def _apply(self, effect: _Effect) -> object:
        spu = self._spu
        spu.regs[effect.changed] = effect.words
        for address, data in effect.writes:
            spu._machine.write(address, data)
        if effect.pc is not None:
            spu.pc = effect.pc
        if effect.queues:
            spu.host._restore_queues(effect.queues)
        if effect.main_memory:
            spu.host._memory.restore(effect.main_memory)
        return effect.answer
