"""Four-stream numbers: quadword i holds 32-bit word i, least significant first, of streams 0 to 3."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from spulab.isa.contract import Claim
from spulab.isa.formulas import Number
from spulab.kernels.builder import Buffer, Function, number_in_words
from spulab.kernels.limbs.multiword import ONES, WORD, word_count

STREAMS = 4
QUADWORD = 16
BOS = "Bos, High-Performance Modular Multiplication on the Cell Broadband Engine"


def byte_size(size: int) -> int:
    return QUADWORD * word_count(size)


def input_number(f: Function, name: str, size: int) -> Buffer:
    return f.pointer(name, byte_size(size), before=_claims(size))


def output_number(f: Function, name: str, size: int) -> Buffer:
    return f.pointer(name, byte_size(size), reads=False, writes=True, after=_claims(size))


def given(buffer: Buffer, size: int) -> Number:
    return number_in_words(buffer.on_entry(word_count(size)))


def returned(buffer: Buffer, size: int) -> Number:
    return number_in_words(buffer.on_return(word_count(size)))


def _claims(size: int) -> list[Claim]:
    whole, rest = divmod(size, WORD)
    return [Claim()] * whole + [Claim.words(0, (1 << rest) - 1)] if rest else []


def pack(numbers: Sequence[int], size: int) -> bytes:
    words = (number >> WORD * index & ONES for index in range(word_count(size)) for number in numbers)
    return b"".join(word.to_bytes(4, "big") for word in words)


def unpack(memory: bytes | bytearray) -> list[int]:
    words = [int.from_bytes(memory[start : start + 4], "big") for start in range(0, len(memory), 4)]
    return [
        sum(word << WORD * i for i, word in enumerate(words[stream::STREAMS])) for stream in range(STREAMS)
    ]


def draw(random: Random, size: int) -> list[int]:
    return [random.getrandbits(size) for _ in range(STREAMS)]


def notes(size: int) -> str:
    """For a kernel's header."""
    return (
        f"A number is {word_count(size)} quadwords: quadword i holds 32-bit word i, least significant first, "
        f"of streams 0 to 3. An input may be anything below 2^{size}, so a result can be an input again."
    )


def defines(size: int) -> dict[str, int]:
    return {"BITS": size, "WORDS": word_count(size)}
