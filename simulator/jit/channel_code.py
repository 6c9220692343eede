"""The code of the four channel instructions that `direct_dma` covers. Any other case goes back to Python."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator import machine
from spulab.simulator.blocks import Block
from spulab.simulator.jit import exits, protocol
from spulab.simulator.jit.direct_dma import FIELDS, GET, LOGGED, MOST_LINES, PUT, REGIONS, Field, Word
from spulab.simulator.jit.exits import ARENA
from spulab.simulator.jit.protocol import Outcome
from spulab.simulator.jit.text import Text, Value, literal
from spulab.simulator.system import WATCH_LOADS, WATCH_STORES
from spulab.simulator.system.channels import Channel
from spulab.simulator.system.commands import MAX_TRANSFER
from spulab.simulator.system.memory import LINE
from spulab.simulator.system.mfc import ALL, ANY
from spulab.simulator.system.polling import FIRST_REMEMBERED

_TO_PYTHON = "python"


def _number(value: int) -> Value:
    return literal([value], 64)


class ChannelCode:
    """Each instruction makes all its tests before it changes anything."""

    def __init__(self, text: Text, block: Block) -> None:
        self._text, self._block = text, block
        self._register = self._in_arena(machine.REGISTERS + 16 * block.instructions[0].values["rt"])
        self._words = exits.pointer_at(text, self._in_arena(machine.MAILBOX), protocol.MAIL_DIRECT_DMA)

    def write(self) -> None:
        text = self._text
        self._require("ne", self[Word.IS_OPEN], 0)
        channel = self._block.instructions[0].values["channel"]
        if channel == Channel.MFC_RdTagStat:
            exits.leave_after_wait(text, self._block, self._await(), self[Word.LONGEST_MEMORY])
        else:
            value = text.resize(text.load(self._register, 1, 32), 64)
            self._require("eq", self[Field.REQUEST], 0)
            if channel == Channel.MFC_Cmd:
                self._issue(value)
            elif channel == Channel.MFC_WrTagUpdate:
                self._request(value)
            else:
                self[Field.MASK] = value
            exits.leave(text, self._block, None, ())
        exits.give_up(text, _TO_PYTHON, Outcome.RARE_CASE, 0)

    def _issue(self, opcode: Value) -> None:
        text = self._text
        places = (self._in_arena(machine.DMA_PARAMETERS + 16 * index) for index in range(5))
        local, high, effective, size, tag = (text.resize(text.load(at, 1, 32), 64) for at in places)
        is_get = text.compare("eq", opcode, GET)
        self._require("eq", text.select(is_get, _number(PUT), opcode), PUT)
        self._require("eq", text.binary("or", self[Field.OPCODE], high), 0)
        self._require("ult", self[Word.FINISHED], LOGGED)
        self._require("ult", tag, 32)
        self._require("eq", text.binary("and", text.join("or", [local, effective, size]), 15), 0)
        self._require("ult", text.binary("sub", size, 1), MAX_TRANSFER)
        self._require("ule", text.binary("add", local, size), LOCAL_STORE_SIZE)
        pointer = self._in_main_memory(effective, size)
        with self._each(text.binary("lshr", size, 4)) as quadword:
            self._require("eq", text.load(self._flag(local, quadword), 1, 8), 0)
        self._require_no_polling(is_get)

        watches = text.select(is_get, literal([WATCH_LOADS | WATCH_STORES], 8), WATCH_STORES)
        with self._each(text.binary("lshr", size, 4)) as quadword:
            text.store(self._flag(local, quadword), watches)
        reach = text.join("add", [text.binary("and", effective, LINE - 1), size, _number(LINE - 1)])
        row = text.select(is_get, _number(Word.DURATIONS + MOST_LINES + 1), Word.DURATIONS)
        duration = self[text.binary("add", row, text.binary("udiv", reach, LINE))]
        self[Field.OPCODE], self[Field.TAG], self[Field.SIZE] = opcode, tag, size
        self[Field.LOCAL], self[Field.EFFECTIVE], self[Field.POINTER] = local, effective, pointer
        self[Field.ISSUED_AT], self[Field.ISSUED_BY] = self._cycle(), _number(self._block.address)
        self[Field.DONE_AT] = text.binary("add", self._cycle(), duration)
        # What a put changes, no earlier poll has seen.
        fewer = text.binary("sub", self[Word.GETS_LEFT], 1)
        self[Word.GETS_LEFT] = text.select(is_get, fewer, FIRST_REMEMBERED - 1)
        self[Word.IS_REMEMBERED] = text.select(is_get, self[Word.IS_REMEMBERED], 0)

    def _in_main_memory(self, effective: Value, size: Value) -> Value:
        text, pointer = self._text, _number(0)
        for region in range(REGIONS):
            start, length, base = (self[Word.REGION + 3 * region + word] for word in range(3))
            offset = text.binary("sub", effective, start)
            ends_within = text.compare("sle", text.binary("add", offset, size), length)
            is_within = text.binary("and", text.compare("sge", offset, 0), ends_within)
            pointer = text.select(is_within, text.binary("add", base, offset), pointer)
        self._require("ne", pointer, 0)
        return pointer

    def _require_no_polling(self, is_get: Value) -> None:
        """A get that `Polling` would remember, or would find the registers unchanged at, is its to see."""
        text = self._text
        self._require("ne", text.select(is_get, self[Word.GETS_LEFT], 1), 0)
        compares, differs = text.new_label(), text.new_label()
        is_remembered = text.compare("ne", text.select(is_get, self[Word.IS_REMEMBERED], 0), 0)
        text.lines += [f"br {is_remembered}, label %{compares}, label %{differs}", f"{compares}:"]
        with self._each(_number(Word.LOG - Word.REMEMBERED)) as index:
            registers = self._in_arena(machine.REGISTERS)
            now = text.load(text.offset(registers, text.binary("shl", index, 3)), 1, 64)
            then = self[text.binary("add", index, Word.REMEMBERED)]
            exits.unless(text, text.compare("ne", now, then), differs)
        text.lines.append(f"br label %{_TO_PYTHON}")
        text.label(differs, dominated=False)

    def _request(self, condition: Value) -> None:
        """Only a request that the current transfer, and nothing else, will meet."""
        text, mask = self._text, self[Field.MASK]
        self._require("ne", self[Field.OPCODE], 0)
        is_any = text.compare("eq", condition, ANY)
        self._require("eq", text.select(is_any, _number(ALL), condition), ALL)
        own = text.binary("shl", _number(1), self[Field.TAG])
        self._require("eq", text.select(is_any, mask, text.binary("and", mask, own)), own)
        self[Field.REQUEST] = condition

    def _await(self) -> Value:
        """Gives the cycles that it waits."""
        text = self._text
        self._require("ne", self[Field.REQUEST], 0)
        waited = text.intrinsic("smax", text.binary("sub", self[Field.DONE_AT], self._cycle()), _number(0))
        # A node has edges for no wait and for a long one. Each short one leaves the pipeline another way.
        self._require("uge", text.binary("sub", waited, 1), text.binary("sub", self[Word.LONGEST_MEMORY], 1))

        self._move()
        status = text.resize(self[Field.MASK], 32)
        text.store(self._register, text.row([status, *[literal([0], 32)] * 3]))
        self[Field.AWAITED_BY], self[Field.WAITED] = _number(self._block.address), waited
        finished = self[Word.FINISHED]
        row = text.binary("add", text.binary("mul", finished, FIELDS), Word.LOG)
        for field in Field:
            self[text.binary("add", row, field)] = self[field]
        self[Word.FINISHED] = text.binary("add", finished, 1)
        self[Field.OPCODE] = self[Field.REQUEST] = _number(0)
        return waited

    def _move(self) -> None:
        text, local = self._text, self[Field.LOCAL]
        is_get, main = text.compare("eq", self[Field.OPCODE], GET), self[Field.POINTER]
        store = Value(text.pure(f"ptrtoint ptr {self._in_arena(machine.STORE)} to i64"), 1, 64)
        own, synced = text.binary("add", store, local), text.binary("add", self[Word.SYNCED], local)
        source = text.select(is_get, main, own)
        targets = text.select(is_get, own, main), text.select(is_get, synced, main)
        with self._each(text.binary("lshr", self[Field.SIZE], 4)) as quadword:
            text.store(self._flag(local, quadword), literal([0], 8))
            read, *written = (
                text.pure(f"inttoptr {text.binary('add', base, text.binary('shl', quadword, 4))} to ptr")
                for base in (source, *targets)
            )
            data = text.load(read, 16, 8, aligned=False)
            text.lines += [f"store {data}, ptr {pointer}, align 1" for pointer in written]

    def _cycle(self) -> Value:
        """In which the instruction is ready."""
        return self._text.binary("add", self[Word.CLOCK], exits.ready_less_budget(self._text))

    @contextlib.contextmanager
    def _each(self, count: Value) -> Iterator[Value]:
        """A loop that runs at least once."""
        text = self._text
        before, body, again, after = (text.new_label() for _ in range(4))
        text.lines += [f"br label %{before}", f"{before}:", f"br label %{body}", f"{body}:"]
        index = Value(text.fresh(f"phi i64 [0, %{before}], [%{again}_index, %{again}]"), 1, 64)
        yield index
        text.lines += [f"br label %{again}", f"{again}:", f"%{again}_index = add {index}, 1"]
        goes_on = text.compare("ult", Value(f"%{again}_index", 1, 64), count)
        text.lines += [f"br {goes_on}, label %{body}, label %{after}", f"{after}:"]

    def _require(self, test: str, left: Value, right: Value | int) -> None:
        text = self._text
        exits.unless(text, text.compare("eq", text.compare(test, left, right), 0), _TO_PYTHON)

    def _flag(self, local: Value, quadword: Value) -> str:
        index = self._text.binary("add", self._text.binary("lshr", local, 4), quadword)
        return self._text.offset(self._in_arena(machine.FLAGS), index)

    def _in_arena(self, offset: int) -> str:
        return self._text.offset(ARENA, offset)

    def _place(self, word: int | Value) -> str:
        offset = self._text.binary("shl", word, 3) if isinstance(word, Value) else 8 * word
        return self._text.offset(self._words, offset)

    def __getitem__(self, word: int | Value) -> Value:
        return self._text.load(self._place(word), 1, 64)

    def __setitem__(self, word: int | Value, value: Value) -> None:
        self._text.store(self._place(word), value)
