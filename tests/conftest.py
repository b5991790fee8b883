"""Fixtures that run the built pdeml as a user would, in a temporary directory for each test."""

import csv
import json
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("PDEML_PROGRAM", ROOT / "pdeml")).resolve()
LOCAL_MPI = dict(
    line.split("=") for line in (ROOT / "scripts/local-mpi.env").read_text().splitlines() if line[0] != "#"
)
# On a nonzero exit status, mpirun's banner would hide pdeml's message, and its SIGKILL timeout would slow the tests.
QUIET_MPIRUN = {"OMPI_MCA_orte_execute_quiet": "1", "OMPI_MCA_odls_base_sigkill_timeout": "0"}
# A single rank starts faster without Open MPI's daemon. Concurrent runs may remove each other's session directory, so
# each pytest process has its own.
SESSION_DIRECTORY = tempfile.TemporaryDirectory(prefix="pdeml-")
FAST_STARTUP = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_orte_tmpdir_base": SESSION_DIRECTORY.name}
ENVIRONMENT = LOCAL_MPI | QUIET_MPIRUN | FAST_STARTUP | os.environ


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    output_prefix: Path

    def path(self, extension):
        return Path(f"{self.output_prefix}.{extension}")

    @property
    def summary(self):
        """The contents of PREFIX.json."""
        return json.loads(self.path("json").read_text())

    @property
    def max_error(self):
        """The largest relative L2 error against -exact, over all fields."""
        return max(self.summary["errors"].values())

    @property
    def probed(self):
        """The columns of PREFIX.csv, as arrays by name."""
        with self.path("csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        return {name: np.array([float(row[i]) for row in rows]) for i, name in enumerate(header)}


class Pdeml:
    def __init__(self, directory):
        self.directory = directory

    def write_csv(self, name, **columns):
        rows = np.column_stack(list(columns.values()))
        np.savetxt(self.directory / name, rows, fmt="%.17g", delimiter=",", header=",".join(columns), comments="")

    def start(self, arguments, ranks=1, wrapper=()):
        launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
        return subprocess.Popen(
            [*launcher, *wrapper, PROGRAM, *arguments],
            cwd=self.directory,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(
        self, problem=None, options="", *, ranks=1, probe=None, output="result", status=0, timeout=300, wrapper=()
    ):
        """Run once, and assert the exit status unless `status` is None.

        problem: the text or bytes of an input file, its Path, or None for no -opt
        options: further arguments, as a list or as a string that is split as by a shell
        probe:   coordinates by axis name, for -probe
        wrapper: the arguments of a command that executes each rank
        """
        arguments = shlex.split(options) if isinstance(options, str) else [str(option) for option in options]
        if isinstance(problem, str | bytes):
            (self.directory / "input.petsc").write_bytes(problem.encode() if isinstance(problem, str) else problem)
            problem = "input.petsc"
        if problem is not None:
            arguments += ["-opt", str(problem)]
        if probe is not None:
            self.write_csv("points.csv", **probe)
            arguments += ["-probe", "points.csv"]
        if output is not None:
            arguments += ["-output", output]
        with self.start(arguments, ranks, wrapper) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.terminate()
        assert status in (None, process.returncode), f"status {process.returncode}\n{stdout}{stderr}"
        return Result(process.returncode, stdout, stderr, self.directory / (output or "outputs/input"))


def read_with_paraview(*xdmf_paths):
    """Return datasets[reader name][file][time step], as printed by io/paraview_dump.py."""
    command = ["pvpython", ROOT / "tests/io/paraview_dump.py", *xdmf_paths]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


@pytest.fixture
def pdeml(tmp_path):
    """pdeml(problem, options, ranks=3, probe={"x": [...]}) returns a Result."""
    return Pdeml(tmp_path)


@pytest.fixture(scope="module")
def shared_pdeml(tmp_path_factory):
    """Like `pdeml`, for a run that several tests of one module share."""
    return Pdeml(tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def inputs():
    """The directory of shipped inputs."""
    return ROOT / "inputs"
