import pytest
from helpers.random_programs import assert_same, random_arguments, random_function

import spulab


@pytest.mark.parametrize("seed", range(36))
def test_a_random_function_computes_the_same(seed):
    symbolic, no_alias, repair = seed % 4 == 3, seed % 3 == 0, seed % 7 == 0
    text, plain = random_function(seed, symbolic=symbolic, size=(14, 6, 22)[seed // 12])
    scheduled = spulab.schedule(text, no_alias=no_alias, effort="fast", repair_hazards=repair)
    for turn in range(3):
        arguments = random_arguments(3 * seed + turn, overlapping=not no_alias)
        _, run = assert_same(plain, scheduled.text, *arguments, seed=turn, results=8 if symbolic else 72)
        assert not run.warnings or (not repair and any(function.hazards for function in scheduled.functions))
    loops = [loop for function in scheduled.functions for loop in function.loops]
    assert symbolic or all(loop.after <= loop.before for loop in loops)
