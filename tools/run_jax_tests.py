"""Runs tests of JAX's or of a library's on Braze, reruns on XLA what does not pass, and prints how the two differ.

    python tools/run_jax_tests.py jax/tests/lax_test.py numpyro/test [--x64] [--reports FOLDER]

The tests run under plain pytest against the packages that are installed, with `JAX_PLATFORMS=braze` and then with
`JAX_PLATFORMS=cpu`. The exit status is 1 if any case passes on XLA alone.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SLOW_SECONDS = 10
# pytest's exit statuses when all cases pass, when some fail, and when none is chosen.
FINISHED = (0, 1, 5)


class Outcome(NamedTuple):
    status: str
    message: str
    # Processor time, which a busy machine does not stretch.
    seconds: float


def read_report(report: Path) -> dict[str, Outcome]:
    """Gives the last outcome of each case, by pytest's name for it."""
    records = map(json.loads, report.read_text().splitlines() if report.exists() else [])
    return {record.pop("name"): Outcome(**record) for record in records}


def run(tests: Path, platform: str, options: argparse.Namespace, cases: list[str] | None = None) -> dict[str, Outcome]:
    """Gives the outcomes of these cases, or else of all. One that an earlier report shows as passed does not run."""
    report = options.reports / f"{tests.parent.name}-{tests.stem}{'-x64' * options.x64}-{platform}.jsonl"
    passed = {name for name, outcome in read_report(report).items() if outcome.status == "passed"}
    if cases is None or not passed.issuperset(cases):
        plan = {"report": str(report), "only": cases, "omit": list(passed), "one_in": options.one_in}
        if (status := run_pytest(tests, platform, options, plan | {"platform": platform})) not in FINISHED:
            last = report.read_text().splitlines()[-1:] if report.exists() else []
            sys.exit("\n".join([f"pytest gave up {tests} on {platform} with exit status {status}", *last]))
    return {name: outcome for name, outcome in read_report(report).items() if cases is None or name in cases}


def run_pytest(tests: Path, platform: str, options: argparse.Namespace, plan: dict[str, object]) -> int:
    # In a checkout, its own sources and settings would take the place of the installed package.
    with tempfile.TemporaryDirectory() as directory:
        (shutil.copytree if tests.is_dir() else shutil.copy)(tests, Path(directory, tests.name))
        shutil.copy(Path(__file__).with_name("jax_tests_plugin.py"), directory)
        Path(directory, "plan.json").write_text(json.dumps(plan))
        environment = os.environ | {"JAX_PLATFORMS": platform, "JAX_ENABLE_X64": str(int(options.x64))}
        command = [sys.executable, "-m", "pytest", "-pjax_tests_plugin", "--continue-on-collection-errors"]
        command += ["-q", "--tb=no", "-rN", "--disable-warnings", "--assert=plain", "-k", options.k, tests.name]
        return subprocess.run(command, cwd=directory, env=environment).returncode


def having(status: str, outcomes: dict[str, Outcome]) -> list[str]:
    return [name for name, outcome in outcomes.items() if outcome.status == status]


def compare(tests: Path, options: argparse.Namespace) -> bool:
    """Prints the differences in one file or folder, and tells whether Braze passes all that XLA does."""
    ours = run(tests, "braze", options)
    theirs = run(tests, "cpu", options, having("failed", ours) + having("skipped", ours))

    lost = having("passed", theirs)
    for name, outcome in ours.items():
        if name in lost or outcome.status == "failed":
            on_xla = theirs[name].status if name in theirs else "absent"
            print(f"{name}: {outcome.status} on Braze, {on_xla} on XLA\n    {outcome.message}")
        if outcome.seconds > SLOW_SECONDS:
            print(f"{name}: took {outcome.seconds:.0f} s on Braze")
    for title, outcomes in ("on Braze", ours), ("the rest on XLA", theirs):
        counts = ", ".join(f"{len(having(status, outcomes))} {status}" for status in ("passed", "failed", "skipped"))
        print(f"{tests.name}, {title}: {counts}, in {sum(outcome.seconds for outcome in outcomes.values()):.0f} s")
    passed = len(having("passed", ours))
    print(f"Braze passes {passed} of the {passed + len(lost)} cases that pass on either", flush=True)
    return not lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tests", type=Path, nargs="+", help="files or folders of tests")
    parser.add_argument("--x64", action="store_true", help="include the 64-bit dtypes")
    parser.add_argument("--reports", type=Path, metavar="FOLDER", help="keep outcomes here, and omit what has passed")
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="run a fixed sample of the cases")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="choose cases, as pytest does")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        options.reports = (options.reports or Path(temporary)).resolve()
        options.reports.mkdir(parents=True, exist_ok=True)
        agreements = [compare(tests.resolve(), options) for tests in options.tests]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
