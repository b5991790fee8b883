"""Runs the pdeml program and reads its summary and probe values."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pdeml.tables import Columns, read_csv, write_csv

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PDEML_PROGRAM", ROOT / "pdeml")).resolve()
STATUS_UNFINISHED = 3


class RunError(RuntimeError):
    """pdeml failed or rejected its input."""


@dataclass(frozen=True)
class Run:
    status: int  # 0 or STATUS_UNFINISHED
    summary: dict[str, Any]
    probed: Columns


def run_pdeml(
    arguments: Sequence[str | Path], launcher: Sequence[str] = (), directory: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run pdeml in `directory`, and raise RunError unless it wrote a result, finished or not."""
    command = [*launcher, str(PROGRAM), *map(str, arguments)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode not in (0, STATUS_UNFINISHED):
        raise RunError(f"{shlex.join(command)} exited with status {process.returncode}:\n{process.stderr}")
    return process


def read_summary(output_prefix: Path) -> dict[str, Any]:
    return dict(json.loads(Path(f"{output_prefix}.json").read_text()))


def solve_problem(
    problem: Path, options: Sequence[str] = (), probe: Columns | None = None, launcher: Sequence[str] = ()
) -> Run:
    """Solve in a temporary directory. `probe` has the coordinates of the points to evaluate, by axis name."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        arguments = ["-opt", str(problem), "-output", "result", "-quiet", *options]
        if probe is not None:
            write_csv(directory / "points.csv", probe)
            arguments += ["-probe", "points.csv"]
        status = run_pdeml(arguments, launcher, directory).returncode
        probed = {} if probe is None else read_csv(directory / "result.csv")
        return Run(status, read_summary(directory / "result"), probed)
