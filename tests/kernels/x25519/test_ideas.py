import runpy
from contextlib import nullcontext
from pathlib import Path

import pytest

from spulab.kernels.builder import finish
from spulab.kernels.suites.x25519.functions import crypto_scalarmult

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "x25519_ideas.py"))


def generated(switch):
    with switch():
        return finish(crypto_scalarmult())


@pytest.mark.parametrize("idea", BENCHMARK["IDEAS"], ids=lambda idea: idea[0])
def test_each_switch_of_the_benchmark_changes_the_code(idea):
    """The benchmark replaces functions by name, so a change to the generator could leave one unused."""
    assert generated(BENCHMARK["IDEAS"][idea]) != generated(nullcontext)


def test_the_generator_is_deterministic():
    assert generated(nullcontext) == generated(nullcontext)
