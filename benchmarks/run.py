"""Time whole processes in turn with their peers, check that the answers agree, and print a table.

It exits with 1 if an answer differs or a required figure is missed.
"""

import argparse
import csv
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

from cases import GROUPS as USUAL
from cases import SIX
from large_cases import LARGE
from noise_cases import NOISE

GROUPS = USUAL | {"large": LARGE, "noise": NOISE}
HERE = Path(__file__).resolve().parent
# These would time Python's compiler, or a BLAS kernel made for another processor.
UNSET = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET}
LONG = 10  # seconds, past which a command is timed only twice


def words(command):
    first, *rest = shlex.split(command)
    if first.endswith(".py"):
        return [sys.executable, HERE / "peers" / first, *rest]
    return [Path(sys.executable).with_name("clsqfit"), first, *rest]


def timed(command, output, may_fail=False):
    """Wall seconds, and the peak megabytes of its largest process.

    With `may_fail`, a batch may have some fits that fail.
    """
    with Path(output).open("wb") as out, Path("stderr.txt").open("wb") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(words(command), stdout=out, stderr=errors, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start, status
    if status and not (may_fail and command.startswith("batch")):
        sys.exit(f"{command} failed:\n{Path('stderr.txt').read_text()}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def prepare(case):
    names = re.findall(r"(?<![\w/-])[a-z]+-\d+(?:\.csv)?", case.command)
    for name in [*names, "six-50.csv"]:
        if not Path(name).exists():
            subprocess.run([sys.executable, HERE / "inputs.py", name], check=True)
    if "fit.json" in case.command:
        timed(f"fit six-50.csv {SIX} --format json", "fit.json")


def flat(values):
    return (
        [each for value in values for each in flat(value)] if isinstance(values, list) else [values]
    )


def first_rows(path):
    with Path(path).open() as file:
        return [
            [float(row[key]) for key in ("y", "pi_high")]
            for row in islice(csv.DictReader(file), 1000)
        ]


def answers(case):
    """Ours, then each peer's."""
    files = [f"output-{i}.txt" for i in range(len(case.peers) + 1)]
    if case.command.startswith("predict"):
        return list(map(first_rows, files))
    if case.answer is None:
        return []
    if ".py" not in case.command:
        timed(re.sub(r" -o \S+| --each", "", case.command) + " --format json", files[0])
    text = Path(files[0]).read_text()
    ours = case.answer(json.loads(re.sub(r',\n  "curve": \{.*', "}", text, flags=re.DOTALL)))
    return [ours, *(json.loads(Path(file).read_text()) for file in files[1:])]


def agree(case):
    ours, *others = list(map(flat, answers(case))) or [[]]
    slack = case.tolerance * max(map(abs, ours), default=0)
    return all(
        math.isclose(a, b, abs_tol=slack)
        for other in others
        for a, b in zip(ours, other, strict=True)
    )


def measure(case, repeats):
    commands = [case.command, *case.peers.values()]
    runs = [[] for _ in commands]
    for repeat in range(repeats + 1):
        for position, command in enumerate(commands):
            if repeat < 2 or runs[position][0][0] < LONG:
                runs[position].append(timed(command, f"output-{position}.txt"))
    # The first round fills the file cache.
    return [(statistics.median(s for s, _ in each[1:]), max(m for _, m in each)) for each in runs]


def row(case, figures):
    (seconds, megabytes), *peers = figures
    cells, faults = [case.name, f"{seconds:.2f}", f"{megabytes:.0f}"], []
    if peers:
        (other, other_megabytes), name = min(zip(peers, case.peers, strict=True))
        cells += [name, f"{other:.2f}", f"{other_megabytes:.0f}", f"**{other / seconds:.1f}**"]
        faults += ["too slow"] * (other / seconds < (case.must or 0))
    targets = " / ".join(f"{each:g}" if each else "-" for each in (case.must, case.goal))
    faults += ["too large"] * (megabytes > (case.megabytes or math.inf))
    return [*cells, *[""] * (7 - len(cells)), targets], faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument("-k", default="", help="only cases whose name holds this")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--folder", type=Path, default=HERE.parent / "build/bench", help="for 4 GB of files"
    )
    options = parser.parse_args()
    (options.folder / "out").mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    print("| work | s | MB | peer | s | MB | times as fast | must / goal |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    cases = [case for group in options.groups or GROUPS for case in GROUPS[group]]
    failed = False
    for case in (case for case in cases if options.k in case.name):
        prepare(case)
        cells, faults = row(case, measure(case, options.repeats))
        checked = subprocess.run([sys.executable, __file__, "--compare", case.name], check=False)
        faults += ["ANSWERS DIFFER"] * bool(checked.returncode)
        print(f"| {' | '.join(cells)} | {', '.join(faults)}".rstrip(), flush=True)
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--compare"]:
        # A child starts with its parent's peak memory, so large outputs are read apart from it.
        by_name = {case.name: case for cases in GROUPS.values() for case in cases}
        sys.exit(not agree(by_name[sys.argv[2]]))
    sys.exit(main())
