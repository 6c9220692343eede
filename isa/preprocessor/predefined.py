"""The macros that spu-gcc 9.3 defines for assembly, but for those that describe C's floating-point types."""

from __future__ import annotations

import re
from collections.abc import Iterator

UNSUPPORTED = re.compile(
    r"_Pragma|__has_(cpp_)?attribute|__TIMESTAMP__"
    r"|__(FLT|DBL|LDBL|DEC|FP_FAST_|GCC_ATOMIC_|GCC_HAVE_|GCC_IEC_)\w*"
)
"""What GCC knows and we do not. To take one for undefined could give other code, so it is refused."""

_ONES = """
    __ASSEMBLER__ __SPU__ __ELF__ __EA32__ __STDC__ __STDC_HOSTED__ __CHAR_UNSIGNED__ __NO_INLINE__
    __GNUC_STDC_INLINE__ __USING_SJLJ_EXCEPTIONS__ __PRAGMA_REDEFINE_EXTNAME __HAVE_SPECULATION_SAFE_VALUE
"""
_OTHERS = {
    **{"__GNUC__": 9, "__GNUC_MINOR__": 3, "__GNUC_PATCHLEVEL__": 0, "__VERSION__": '"9.3.0"'},
    **{"__GXX_ABI_VERSION": 1013, "__FINITE_MATH_ONLY__": 0, "__BIGGEST_ALIGNMENT__": 16, "__CHAR_BIT__": 8},
    **{"__ORDER_LITTLE_ENDIAN__": 1234, "__ORDER_BIG_ENDIAN__": 4321, "__ORDER_PDP_ENDIAN__": 3412},
    **dict.fromkeys(("__BYTE_ORDER__", "__FLOAT_WORD_ORDER__"), "__ORDER_BIG_ENDIAN__"),
    **dict.fromkeys(("__USER_LABEL_PREFIX__", "__REGISTER_PREFIX__"), ""),
    **{"__CHAR16_TYPE__": "short unsigned int", "__CHAR32_TYPE__": "unsigned int", "__WINT_MIN__": "0U"},
    **{f"__{name}_MIN__": f"(-__{name}_MAX__ - 1)" for name in ("WCHAR", "SIG_ATOMIC")},
}
_MEMORY_ORDERS = ("RELAXED", "CONSUME", "ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST")
_SIZES = {
    2: "SHORT",
    4: "INT LONG FLOAT POINTER PTRDIFF_T SIZE_T WCHAR_T WINT_T",
    8: "LONG_LONG DOUBLE LONG_DOUBLE",
    16: "INT128",
}
# Each signed type's width, the suffix of its constants, its unsigned twin, and the names that stand for it.
_INTEGERS = (
    ("signed char", 8, "", "unsigned char", "SCHAR INT8 INT_LEAST8"),
    ("short int", 16, "", "short unsigned int", "SHRT INT16 INT_LEAST16"),
    (
        "int",
        32,
        "",
        "unsigned int",
        "INT INT32 INT_LEAST32 INT_FAST8 INT_FAST16 INT_FAST32 WCHAR SIG_ATOMIC WINT",
    ),
    ("long int", 32, "L", "long unsigned int", "LONG INTPTR PTRDIFF SIZE"),
    ("long long int", 64, "LL", "long long unsigned int", "LONG_LONG INT64 INT_LEAST64 INT_FAST64 INTMAX"),
)


def definitions() -> Iterator[str]:
    """Each as it would follow `#define`."""
    yield from (f"{name} 1" for name in _ONES.split())
    yield from (f"{name} {value}" for name, value in _OTHERS.items())
    yield from (f"__ATOMIC_{name} {number}" for number, name in enumerate(_MEMORY_ORDERS))
    yield from (f"__SIZEOF_{name}__ {size}" for size, names in _SIZES.items() for name in names.split())
    for signed, bits, suffix, unsigned, names in _INTEGERS:
        unsigned_suffix = f"U{suffix}" if bits >= 32 else ""
        for name in names.split():
            is_exact = bool(re.fullmatch(r"INT\d+", name))
            if not is_exact:
                yield f"__{name}_WIDTH__ {bits}"
            has_constants = is_exact or name == "INTMAX"
            if name in ("SIZE", "WINT"):
                yield from _integer(name, unsigned, bits, unsigned_suffix, has_constants)
                continue
            is_basic = name in ("SCHAR", "SHRT", "INT", "LONG", "LONG_LONG")
            yield from _integer(name, "" if is_basic else signed, bits - 1, suffix, has_constants)
            if name.startswith("INT") and not is_basic:
                yield from _integer(f"U{name}", unsigned, bits, unsigned_suffix, has_constants)


def _integer(name: str, c_type: str, value_bits: int, suffix: str, has_constants: bool) -> Iterator[str]:
    yield f"__{name}_MAX__ {(1 << value_bits) - 1:#x}{suffix}"
    if c_type:
        yield f"__{name}_TYPE__ {c_type}"
    if has_constants:
        yield f"__{name}_C(c) c ## {suffix}" if suffix else f"__{name}_C(c) c"
