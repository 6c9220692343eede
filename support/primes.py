"""Telling primes from other numbers."""

from __future__ import annotations

import functools
import secrets

_SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
_ROUNDS = 64


@functools.lru_cache(maxsize=256)
def is_prime(number: int) -> bool:
    """By Miller and Rabin's test. A composite number passes with a chance below 2^-128."""
    if number < 2 or any(number % prime == 0 for prime in _SMALL_PRIMES):
        return number in _SMALL_PRIMES
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    for _ in range(_ROUNDS):
        power = pow(2 + secrets.randbelow(number - 3), number - 1 >> twos, number)
        if power != 1 and all(pow(power, 1 << step, number) != number - 1 for step in range(twos)):
            return False
    return True


def random_prime(bits: int) -> int:
    while not is_prime(number := secrets.randbits(bits) | 1 << bits - 1 | 1):
        pass
    return number
