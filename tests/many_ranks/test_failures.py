"""An error on some ranks terminates all of them, with one message. One rank runs in another working directory."""

import subprocess

import pytest
from conftest import ENVIRONMENT, PROGRAM

ROD = ["-domain", "x = 0..1", "-equation", "u_xx = 1", "-boundary", "all: u = 0"]


def run_with_one_rank_elsewhere(directory, arguments, ranks):
    (directory / "elsewhere").mkdir()
    last_rank = ["-n", "1", "-wdir", directory / "elsewhere", PROGRAM, *arguments]
    command = ["mpirun", "-n", str(ranks - 1), PROGRAM, *arguments, ":", *last_rank]
    process = subprocess.run(command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True, timeout=200)
    (message,) = (line for line in process.stderr.splitlines() if line.startswith("pdeml:"))
    return process.returncode, message


def test_a_result_that_one_of_64_ranks_cannot_read(pdeml):
    pdeml(None, ROD, output="out/rod")
    status, message = run_with_one_rank_elsewhere(pdeml.directory, ["-load", "out/rod.h5", "-output", "again"], 64)
    assert status == 2
    assert "out/rod.h5" in message
    assert not list(pdeml.directory.glob("again.h5"))


@pytest.mark.parametrize("directory", ["out", "."])
def test_a_directory_missing_on_one_rank_leaves_the_earlier_result(pdeml, directory):
    earlier = pdeml(None, ROD, output=f"{directory}/rod").path("h5")
    before = earlier.read_bytes()
    status, message = run_with_one_rank_elsewhere(pdeml.directory, [*ROD, "-output", f"{directory}/rod"], 4)
    assert status == 2
    assert "every rank" in message
    assert earlier.read_bytes() == before
