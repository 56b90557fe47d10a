"""Give damaged Parquet files to the kernel. `make fuzz` runs this under AddressSanitizer. Exits 1 on any fault."""

import argparse
import faulthandler
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

WATCHDOG_SECONDS = 60
MAX_FAULTS = 10
# Parts the worker's standard error, so that only what the last case wrote is shown.
CASE_MARK = "--- next case ---"
FAULTS_FOLDER = Path("build/fuzz/faults")


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=5_000, help="how many to run (default: 5000)")
    parser.add_argument("--first", type=int, default=0, help="the number of the first, to run one again")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def run_cases(seed, numbers, folder):
    """Print each case's outcome. A fault of any kind ends the process."""
    from tests.fuzz.cases import prepare_process, run_case

    prepare_process()
    print("ready", flush=True)
    for number in numbers:
        faulthandler.dump_traceback_later(WATCHDOG_SECONDS, exit=True)
        print(CASE_MARK, file=sys.stderr, flush=True)
        print(run_case(seed, number, folder), flush=True)


def supervise(seed, numbers, folder):
    """Run the cases in a worker, and after a fault go on in a new one. Return the number of faults."""
    outcomes, faults = Counter(), 0
    while numbers and faults < MAX_FAULTS:
        options = f"--seed {seed} --first {numbers.start} --cases {len(numbers)}"
        command = [sys.executable, "-m", "tests.fuzz", *options.split(), "--worker", tempfile.mkdtemp(dir=folder)]
        worker = subprocess.run(command, capture_output=True, text=True, check=False)
        if not worker.stdout:
            sys.exit(f"The worker did not start:\n{worker.stderr}")
        finished = worker.stdout.splitlines()[1:]
        outcomes.update(finished)
        if worker.returncode == 0:
            break
        faults += 1
        print(worker.stderr.rpartition(CASE_MARK)[2], flush=True)
        number = min(numbers.start + len(finished), numbers[-1])
        again = f'make fuzz ARGS="--seed {seed} --first {number} --cases 1"'
        print(f"FAULT in case {number}, with exit status {worker.returncode}. To run it again: {again}", flush=True)
        if (damaged := Path(command[-1], "damaged.parquet")).exists():
            FAULTS_FOLDER.mkdir(parents=True, exist_ok=True)
            print("The file is", shutil.copy(damaged, FAULTS_FOLDER / f"{seed}-{number}.parquet"), flush=True)
        numbers = range(number + 1, numbers.stop)
    for outcome, count in [*outcomes.most_common(), ("faults", faults)]:
        print(f"{count:>7,}  {outcome}")
    return faults


def main():
    arguments = parse_arguments()
    numbers = range(arguments.first, arguments.first + arguments.cases)
    if arguments.worker:
        return run_cases(arguments.seed, numbers, arguments.worker)
    with tempfile.TemporaryDirectory(prefix="fourfold-fuzz-") as folder:
        return 1 if supervise(arguments.seed, numbers, folder) else 0


if __name__ == "__main__":
    sys.exit(main())
