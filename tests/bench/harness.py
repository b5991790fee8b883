"""What the benchmarks share: timers, peer programs, and the table of ratios and targets.

Importing this module puts the pdeml package of postproc/ on the path.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "postproc"))
from pdeml.runner import PROGRAM, ROOT, STATUS_UNFINISHED, read_summary, solve_problem
from pdeml.tables import print_header, print_row

ONE_CORE = ["taskset", "-c", "0"]
TWO_RANKS = ["mpirun", "-n", "2", "--bind-to", "core"]
PRECISIONS = ["single", "double"]
REPEAT_COUNT = 5
JAX_PACKAGES = ["jax>=0.10.2", "optax", "scipy"]
Timer = Callable[[], float]  # runs once, and returns the median time of a step in milliseconds


def create_parser(description: str, needs_peers: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", type=Path, required=needs_peers, help="the directory of the peer programs")
    parser.add_argument(
        "--environments",
        type=Path,
        default=Path(os.environ.get("PDEML_PEER_ENVIRONMENTS", ROOT / "build-peers")),
        help="the directory of the peers' Python environments, which are created on first use",
    )
    return parser


def create_network_parser(description: str) -> argparse.ArgumentParser:
    parser = create_parser(description)
    parser.add_argument("--precision", choices=PRECISIONS, nargs="+", default=PRECISIONS)
    parser.add_argument("--rounds", type=int, default=1, help="runs of each peer")
    return parser


def ensure_environment(directory: Path, packages: Sequence[str]) -> Path:
    """Return the interpreter of the virtual environment in `directory`, after creating it if necessary."""
    python, marker = directory / "bin/python", directory / "installed"
    if not marker.exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        marker.touch()
    return python


def ensure_jax(arguments: argparse.Namespace) -> Path:
    return ensure_environment(arguments.environments / "jax", JAX_PACKAGES)


def run_peer(python: Path, script: Path, *arguments: str) -> dict[str, Any]:
    """Run a peer on one core, and return the JSON object on its last line of output."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    process = subprocess.run([*ONE_CORE, python, script, *arguments], env=environment, text=True, capture_output=True)
    if process.returncode:
        sys.exit(f"{script} exited with status {process.returncode}:\n{process.stderr}")
    return dict(json.loads(process.stdout.splitlines()[-1]))


def measure_median(key: str, problem: Path, options: Sequence[str] = ()) -> float:
    """Return the median of summary[key] over REPEAT_COUNT runs on one core."""
    runs = [solve_problem(problem, options, launcher=ONE_CORE) for _ in range(REPEAT_COUNT)]
    return statistics.median(float(run.summary[key]) for run in runs)


def measure_peak_memory(
    problem: Path, options: Sequence[str], launcher: Sequence[str] = ()
) -> tuple[float, dict[str, Any]]:
    """Return the peak resident bytes of the largest process, including libraries and output, and the summary."""
    with tempfile.TemporaryDirectory() as directory:
        output_prefix = Path(directory, "result")
        command = [*launcher, str(PROGRAM), "-opt", str(problem), "-output", str(output_prefix), "-quiet", *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            _, wait_status, usage = os.wait4(process.pid, 0)
        if (status := os.waitstatus_to_exitcode(wait_status)) not in (0, STATUS_UNFINISHED):
            sys.exit(f"{' '.join(command)} exited with status {status}")
        return 1024.0 * usage.ru_maxrss, read_summary(output_prefix)


def create_timer(problem: Path, *options: str, launcher: Sequence[str] = ONE_CORE) -> Timer:
    return lambda: float(solve_problem(problem, options, launcher=launcher).summary["ms_per_step"])


def create_peer_timer(python: Path, script: Path, *options: str) -> Timer:
    return lambda: float(run_peer(python, script, *options)["ms_per_step"])


def time_interleaved(outer: Timer, inner: Timer, round_count: int) -> tuple[float, float]:
    """Return the medians of both. Each run of `inner` lies between two of `outer`, since a host's speed drifts."""
    outer_times, inner_times = [outer()], []
    for _ in range(round_count):
        inner_times.append(inner())
        outer_times.append(outer())
    return statistics.median(outer_times), statistics.median(inner_times)


def require_peers(*scripts: Path) -> None:
    for script in scripts:
        if not script.exists():
            sys.exit(f"{script} does not exist; name the peers' directory with --peers, or PEERS= under make")


def print_ratio_header() -> None:
    print_header("Task", "pdeml", "Compared with", "Ratio", "Target")


def report_ratio(task: str, pdeml_cell: str, peer_cell: str, ratio: float, target: float) -> bool:
    """Print a row, and return whether `ratio` meets `target`."""
    print_row(task, pdeml_cell, peer_cell, f"{ratio:.3g}", f"{target:g}")
    return ratio >= target


def compare_step_on_two_ranks(task: str, target: float, problem: Path, *options: str) -> bool:
    two, one = time_interleaved(create_timer(problem, *options, launcher=TWO_RANKS), create_timer(problem, *options), 2)
    return report_ratio(task, f"{two:.3g} ms", f"1 rank, {one:.3g} ms", one / two, target)


def report_targets(met: Sequence[bool]) -> int:
    """Print how many targets were met, and return the exit status."""
    print(f"{sum(met)} of {len(met)} targets met")
    return int(not all(met))
