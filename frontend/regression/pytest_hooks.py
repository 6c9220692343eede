"""How a pytest session compares its cycle counts with the baselines, or updates them.

Each test file has one baseline beside it. Only one process ever writes: a test hands its counts on in its
report, which pytest-xdist carries to the controller, and the files are written when the session ends.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from spulab.regression.baseline import Record
    from spulab.regression.fixture import Pinned, SpuFixture

FIXTURE: pytest.StashKey[SpuFixture] = pytest.StashKey()
_HOW_TO_UPDATE = "If that is intended, run pytest --spu-update."


class Repeater:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and report.failed and FIXTURE in item.stash:
            from spulab.regression.fixture import last_attempt

            if attempt := last_attempt(item.stash[FIXTURE]):
                report.sections.append(("To repeat the last run in the debugger", attempt.command()))
        return report


class Comparer:
    def __init__(self) -> None:
        self._baselines: dict[Path, dict[str, Record]] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        """Compares only after the test's own assertions: a wrong result matters more than its cycles."""
        result = yield
        if FIXTURE in item.stash and (complaints := self._complaints(item)):
            pytest.fail("\n".join(complaints), pytrace=False)
        return result

    def _complaints(self, item: pytest.Item) -> list[str]:
        from spulab.regression import baseline
        from spulab.support.errors import SpuError

        path = _baseline_path(item)
        try:
            if path not in self._baselines:
                self._baselines[path] = baseline.read_if_there(path)
        except SpuError as error:
            return [str(error)]
        changes = list(_changes(self._baselines[path], _test_name(item), _runs(item)))
        return changes and [*changes, f"The baseline is {path}. {_HOW_TO_UPDATE}"]


def _changes(records: Mapping[str, Record], test: str, runs: Mapping[str, Pinned]) -> Iterator[str]:
    from spulab.regression import baseline

    for name, pinned in runs.items():
        new = baseline.Record.of(*pinned)
        if name not in records:
            yield f"{name}: call_cycles is {new.call_cycles:,}, and is not in the baseline"
        elif records[name].call_cycles != new.call_cycles or not records[name].comparable(new):
            yield baseline.describe_change(name, records[name], *pinned)
    for name in records:
        if name not in runs and baseline.owner_of(name) == test:
            yield f"{name}: in the baseline, but the test no longer makes this call"


class Updater:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tests: dict[str, list[str]] = {}
        """By baseline, the tests of each file that was collected as a whole."""
        self._doubts: list[list[str]] = []
        """A baseline, and the name of a class or a function whose tests may not all have been seen."""
        self._results: dict[str, dict[str, Any]] = {}
        self._not_passed: set[str] = set()
        """Both by the test's id."""
        self._messages: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if type(collector) is pytest.Module and report.passed and self._sees_all_tests():
            self._tests.setdefault(str(_baseline_path(collector)), [])
        elif isinstance(collector, pytest.Class) and not report.passed:
            self._doubts.append([str(_baseline_path(collector)), _class_name(collector)])
        return report

    def _sees_all_tests(self) -> bool:
        """Naming single tests, --lf, or other patterns for their names hide the others altogether."""
        config = self._config
        renamed = any(text.startswith("python_") for text in config.getoption("override_ini") or ())
        return not (renamed or config.getoption("lf", False) or any("::" in arg for arg in config.args))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # This comes before -k and -m deselect.
        path = str(_baseline_path(item)) if item.path.suffix == ".py" else ""
        if path in self._tests:
            self._tests[path].append(_test_name(item))
            if "NOTSET" in item.name:  # It has no parameters here, but may have them elsewhere.
                self._doubts.append([path, _test_name(item).partition("[")[0]])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and report.passed and isinstance(item, pytest.Function):
            records = {}
            if FIXTURE in item.stash:
                from spulab.regression.baseline import Record

                records = {name: dataclasses.asdict(Record.of(*run)) for name, run in _runs(item).items()}
            vars(report)["spu_update"] = {
                "baseline": str(_baseline_path(item)),
                "test": _test_name(item),
                "records": records,
            }
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._not_passed.add(report.nodeid)
        elif update := getattr(report, "spu_update", None):
            self._results[report.nodeid] = update | {"finished": False}
        elif report.when == "teardown" and report.nodeid in self._results:
            self._results[report.nodeid]["finished"] = True

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Under pytest-xdist only the workers collect."""
        tests, doubts = getattr(node, "workeroutput", {}).get("spu_collected", ({}, []))
        self._tests |= tests
        self._doubts += doubts

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["spu_collected"] = self._tests, self._doubts
            return
        if self._config.getoption("collectonly") or session.exitstatus == pytest.ExitCode.INTERRUPTED:
            self._tests.clear()
        from spulab.regression import baseline
        from spulab.support.errors import SpuError

        passed: dict[str, dict[str, Any]] = {path: {} for path in self._tests}
        for test, result in self._results.items():
            if result["finished"] and test not in self._not_passed:
                passed.setdefault(result["baseline"], {})[result["test"]] = result["records"]
        for path, tests in sorted(passed.items()):
            try:
                if any(tests.values()) or Path(path).exists():
                    baseline.update(Path(path), functools.partial(self._updated, path, tests))
            except SpuError as error:
                self._messages.append(str(error))
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _updated(self, path: str, passed: Mapping[str, Any], old: dict[str, Record]) -> dict[str, Record]:
        from spulab.regression import baseline

        doubted = tuple(name + mark for at, name in self._doubts if at == path for mark in ("::", "["))
        existing = set(self._tests.get(path, map(baseline.owner_of, old)))

        def stays(test: str) -> bool:
            return test not in passed and (test in existing or test.startswith(doubted))

        new = {name: record for name, record in old.items() if stays(baseline.owner_of(name))}
        for records in passed.values():
            new |= {name: baseline.Record(**fields) for name, fields in records.items()}
        if new != old:
            changed = sum(name in old and old[name] != new[name] for name in new)
            added, removed = len(new.keys() - old.keys()), len(old.keys() - new.keys())
            self._messages.append(f"{path}: {added} added, {changed} changed, {removed} removed")
        return new

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("SPU baselines")
        for message in self._messages or ["Nothing changed."]:
            terminalreporter.line(message)


def _baseline_path(node: pytest.Item | pytest.Collector) -> Path:
    return node.path.with_suffix(".cycles.json")


def _class_name(node: pytest.Item | pytest.Collector) -> str:
    return "::".join(parent.name for parent in node.listchain() if isinstance(parent, pytest.Class))


def _test_name(item: pytest.Item) -> str:
    """Its name within its file. Not from its id, to which pytest-xdist may add a group."""
    return f"{_class_name(item)}::{item.name}".removeprefix("::")


def _runs(item: pytest.Item) -> dict[str, Pinned]:
    from spulab.regression.baseline import call_name
    from spulab.regression.fixture import pinned_runs

    return {call_name(_test_name(item), call): run for call, run in pinned_runs(item.stash[FIXTURE]).items()}
