"""A user's generator file, small enough to schedule at once."""

SOURCE = """\
import struct

from spulab.kernels import Export, Kernel, Published
from spulab.kernels.builder import Function


def generate():
    inner = Function("scale")
    r, a = inner.pointer("r", 16, reads=False, writes=True), inner.pointer("a", 16)
    r[0] = a[0] << 2
    outer = Function("times4")
    r, a = outer.pointer("r", 16, reads=False, writes=True), outer.pointer("a", 16)
    outer.call("scale", r, a)
    outer.returns(outer.scalar("k") + 1)
    return [outer, inner]


def check(call, random):
    a, r = [random.getrandbits(20) for _ in range(4)], bytearray(16)
    value = call("times4", r, struct.pack(">4I", *a), 41)
    return value == 42 and list(struct.unpack(">4I", r)) == [4 * x for x in a]


export = Export(
    "int times4(uint32_t *r, const uint32_t *a, int k)",
    "r = 4 a.",
    check,
    streams=4,
    published=Published(100, "a book"),
)
KERNEL = Kernel("tiny", "Four times four words", generate, [export], defines={"FACTOR": 4})
"""
SLOWER = ("a[0] << 2", "inner.roti(inner.roti(inner.roti(a[0] << 1 << 1, 5), 6), 21)")
WRONG = ("a[0] << 2", "a[0] << 3")


def write_kernel(folder, *edits, name="tiny.py"):
    """Each edit is a text and what replaces it."""
    source = SOURCE
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    (folder / name).write_text(source)
    return str(folder / name)
