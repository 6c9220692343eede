"""`frest`, `frsqest` and `fi`: first guesses at 1/x and 1/sqrt(x), good to 12 bits.

An estimate is a sign, an exponent and a line: a base of 13 bits and a step of 10, both in units of 2^-13.
`fi` evaluates 1 + base - step * y, where y is the operand's last 19 bits taken as a fraction. The lines are
constants of the chip, one for each value of the fraction's first 5 bits, as the RPCS3 project read them from
a PS3.
"""

from spulab.isa.floating.single import SIGN, truncate, unpack

# fmt: off
_RECIPROCAL = (
    (8190, 992), (8161, 934), (7227, 882), (7202, 832), (6370, 786), (6350, 746), (5604, 708), (5586, 672),
    (4914, 638), (4900, 610), (4290, 580), (4277, 554), (3723, 530), (3711, 506), (3205, 484), (3196, 466),
    (2730, 446), (2721, 428), (2293, 410), (2287, 398), (1889, 374), (1889, 374), (1515, 346), (1515, 346),
    (1169, 323), (1169, 323), (846, 301), (846, 301), (545, 282), (545, 282), (263, 263), (263, 263),
)
_ROOT_OF_EVEN_EXPONENT = (
    (3392, 352), (3386, 340), (3046, 317), (3046, 317), (2729, 291), (2729, 291), (2438, 269), (2438, 269),
    (2169, 249), (2169, 249), (1920, 233), (1920, 233), (1687, 217), (1687, 217), (1470, 203), (1470, 203),
    (1267, 192), (1267, 192), (1075, 179), (1075, 179), (896, 170), (896, 170), (726, 161), (726, 161),
    (565, 152), (565, 152), (413, 145), (413, 145), (268, 137), (268, 137), (131, 131), (131, 131),
)
_ROOT_OF_ODD_EXPONENT = (
    (8191, 500), (8180, 478), (7702, 456), (7695, 442), (7253, 412), (7253, 412), (6841, 380), (6841, 380),
    (6461, 353), (6461, 353), (6108, 329), (6108, 329), (5779, 307), (5779, 307), (5472, 287), (5472, 287),
    (5185, 271), (5185, 271), (4914, 254), (4914, 254), (4660, 240), (4660, 240), (4420, 228), (4420, 228),
    (4192, 215), (4192, 215), (3977, 204), (3977, 204), (3773, 195), (3773, 195), (3578, 186), (3578, 186),
)
# fmt: on


def reciprocal(word: int) -> int:
    exponent = word >> 23 & 255
    base, step = _RECIPROCAL[word >> 18 & 31]
    return word & SIGN | (max(253 - exponent, 0) if exponent else 255) << 23 | base << 10 | step


def reciprocal_root(word: int) -> int:
    exponent = word >> 23 & 255
    base, step = (_ROOT_OF_ODD_EXPONENT if exponent & 1 else _ROOT_OF_EVEN_EXPONENT)[word >> 18 & 31]
    return (190 - (exponent + 1) // 2 if exponent else 255) << 23 | base << 10 | step


def interpolate(word: int, estimate: int) -> tuple[int, int]:
    base, step = estimate >> 10 & 0x1FFF, estimate & 0x3FF
    value = ((1 << 13) + base << 19) - step * (word & 0x7FFFF)
    exponent = estimate >> 23 & 255
    flagged = unpack(estimate)[2]
    if not exponent:
        return 0, flagged
    result, flags = truncate(-value if estimate & SIGN else value, exponent - 127 - 32)
    return result, flags | flagged
