"""Runs test files of JAX's own on Braze, reruns on cpu what does not pass, and prints how the two differ.

    python tools/run_jax_tests.py path/to/jax lax_test.py random_test.py [--x64] [--reports FOLDER]

The tests need pytest and absl-py, and run against the JAX that is installed, with `JAX_PLATFORMS=braze,cpu`. Many
cases skip themselves on any device that is not named cpu, so Braze runs the skipped ones again with JAX's
`jax_test_dut` flag set to that name. The exit status is 1 if any case passes on cpu alone.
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


class Way(NamedTuple):
    name: str
    platforms: str
    as_cpu: bool = False


BRAZE = Way("braze", "braze,cpu")
BRAZE_AS_CPU = Way("braze-as-cpu", "braze,cpu", as_cpu=True)
CPU = Way("cpu", "cpu")


class Outcome(NamedTuple):
    status: str
    message: str
    # Processor time, which a busy machine does not stretch.
    seconds: float


def read_report(report: Path) -> dict[str, Outcome]:
    """Gives the last outcome of each case, by pytest's name for it."""
    records = map(json.loads, report.read_text().splitlines() if report.exists() else [])
    return {record.pop("name"): Outcome(**record) for record in records}


def run(file: Path, way: Way, options: argparse.Namespace, cases: list[str] | None = None) -> dict[str, Outcome]:
    """Gives the outcomes of these cases, or else of all. One that an earlier report shows as passed does not run."""
    report = options.reports / f"{file.stem}{'-x64' * options.x64}-{way.name}.jsonl"
    passed = {name for name, outcome in read_report(report).items() if outcome.status == "passed"}
    if cases is None or not passed.issuperset(cases):
        plan = {"report": str(report), "only": cases, "omit": list(passed), "one_in": options.one_in}
        if (status := run_pytest(file, way, options, plan | {"as_cpu": way.as_cpu})) not in FINISHED:
            last = report.read_text().splitlines()[-1:] if report.exists() else []
            sys.exit("\n".join([f"pytest gave up {file.name} on {way.name} with exit status {status}", *last]))
    return {name: outcome for name, outcome in read_report(report).items() if cases is None or name in cases}


def run_pytest(file: Path, way: Way, options: argparse.Namespace, plan: dict[str, object]) -> int:
    # In the checkout, its own sources and settings would take the place of the installed JAX.
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(file, directory)
        shutil.copy(Path(__file__).with_name("jax_tests_conftest.py"), Path(directory, "conftest.py"))
        Path(directory, "plan.json").write_text(json.dumps(plan))
        environment = os.environ | {"JAX_PLATFORMS": way.platforms, "JAX_ENABLE_X64": str(int(options.x64))}
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", "--assert=plain", "-k", options.k]
        return subprocess.run(command, cwd=directory, env=environment).returncode


def having(status: str, outcomes: dict[str, Outcome]) -> list[str]:
    return [name for name, outcome in outcomes.items() if outcome.status == status]


def compare(file: Path, options: argparse.Namespace) -> bool:
    """Prints the differences in one file, and tells whether Braze passes all that cpu does."""
    first = run(file, BRAZE_AS_CPU if options.as_cpu else BRAZE, options)
    second = {} if options.as_cpu else run(file, BRAZE_AS_CPU, options, having("skipped", first))
    ours = first | second
    theirs = run(file, CPU, options, having("failed", ours) + having("skipped", ours))

    lost = having("passed", theirs)
    for name, outcome in ours.items():
        if name in lost or outcome.status == "failed":
            on_cpu = theirs[name].status if name in theirs else "absent"
            print(f"{name}: {outcome.status} on Braze, {on_cpu} on cpu\n    {outcome.message}")
        if outcome.seconds > SLOW_SECONDS:
            print(f"{name}: took {outcome.seconds:.0f} s on Braze")
    for title, outcomes in [("on Braze", first), ("skips on Braze, called a cpu", second), ("the rest on cpu", theirs)]:
        counts = ", ".join(f"{len(having(status, outcomes))} {status}" for status in ("passed", "failed", "skipped"))
        print(f"{file.name}, {title}: {counts}, in {sum(outcome.seconds for outcome in outcomes.values()):.0f} s")
    passed = len(having("passed", ours))
    print(f"Braze passes {passed} of the {passed + len(lost)} cases that pass on either", flush=True)
    return not lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="a checkout of JAX")
    parser.add_argument("files", nargs="+", help="files in its tests directory")
    parser.add_argument("--x64", action="store_true", help="include the 64-bit dtypes")
    parser.add_argument("--as-cpu", action="store_true", help="call Braze a cpu from the start")
    parser.add_argument("--reports", type=Path, metavar="FOLDER", help="keep outcomes here, and omit what has passed")
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="run a fixed sample of the cases")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="choose cases, as pytest does")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        options.reports = (options.reports or Path(temporary)).resolve()
        options.reports.mkdir(parents=True, exist_ok=True)
        agreements = [compare(options.checkout / "tests" / file, options) for file in options.files]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
