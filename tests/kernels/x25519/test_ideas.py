import os
import runpy
import subprocess
import sys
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


@pytest.mark.long
def test_the_code_is_the_same_in_every_process():
    """Each process has its own order of sets."""
    script = (
        "from spulab.kernels.suites.x25519.functions import crypto_scalarmult as make\n"
        "from spulab.kernels.builder import finish\n"
        "from spulab.scheduler.generated.driver import compile_routine\n"
        "print(*compile_routine(finish(make())).lines)"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second and b"mpya" in first
