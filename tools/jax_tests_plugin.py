"""The pytest plugin that `run_jax_tests.py` puts beside the tests: it chooses cases, and records their outcomes."""

import json
import time
import zlib
from collections.abc import Generator
from pathlib import Path

import braze
import pytest

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())

_reports: list[pytest.TestReport] = []


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    chosen = {item.nodeid for item in items} if PLAN["only"] is None else set(PLAN["only"])
    chosen -= set(PLAN["omit"])
    items[:] = [item for item in items if item.nodeid in chosen and _is_in_sample(item.nodeid)]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _reports.append(report)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """A case has a report for its setup, its call, each subtest and its teardown. The worst of them counts."""
    _record(item.nodeid, "failed", "the process ended during this case", 0)
    _reports.clear()
    start = time.process_time()
    result = yield
    worst = max(_reports, key=lambda report: (report.failed, report.skipped))
    _record(item.nodeid, worst.outcome, _message(worst), time.process_time() - start)
    return result


def pytest_sessionfinish() -> None:
    assert braze.is_default() == (PLAN["platform"] == "braze")


def _is_in_sample(name: str) -> bool:
    return zlib.crc32(name.encode()) % int(PLAN["one_in"]) == 0


def _message(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = report.longrepr[2] if isinstance(report.longrepr, tuple) else crash.message if crash else ""
    return " ".join(text.split())[:500]


def _record(name: str, status: str, message: str, seconds: float) -> None:
    with open(PLAN["report"], "a") as report:
        print(json.dumps({"name": name, "status": status, "message": message, "seconds": seconds}), file=report)
