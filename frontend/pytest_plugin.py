"""The pytest plugin: the `spu` fixture, and `--spu-update`.

pytest loads it for every project in the environment, so it imports next to nothing until a test asks, and
stays out of the way of a pytest that is too old for it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from spulab.regression.fixture import SpuFixture

_OLDEST_PYTEST = 8


def _is_supported() -> bool:
    return int(pytest.__version__.partition(".")[0]) >= _OLDEST_PYTEST


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("spulab").addoption(
        "--spu-update",
        action="store_true",
        help="Rewrite the baselines of SPU cycle counts from the tests that pass.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if _is_supported():
        from spulab.regression.pytest_hooks import Comparer, Repeater, Updater

        config.pluginmanager.register(Repeater())
        config.pluginmanager.register(Updater(config) if config.getoption("spu_update") else Comparer())


@pytest.fixture
def spu(request: pytest.FixtureRequest) -> SpuFixture:
    """Loads SPU code, calls it, checks it for faults, and compares its cycles with the stored baseline."""
    if not _is_supported():
        pytest.fail(
            f"the spu fixture needs pytest {_OLDEST_PYTEST} or later, not {pytest.__version__}", pytrace=False
        )
    from spulab.regression.fixture import SpuFixture
    from spulab.regression.pytest_hooks import FIXTURE

    fixture = request.node.stash[FIXTURE] = SpuFixture(request.path.parent)
    return fixture
