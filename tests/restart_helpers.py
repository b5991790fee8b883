"""Interrupts a solve at points that do not depend on the machine's speed, and compares the restarted results."""

import fcntl
import os
import shlex
import signal

import h5py
import numpy as np

# With this -walltime, training takes one step and writes a checkpoint.
ONE_STEP = " -restart -walltime 1e-3"
PIPE_BYTES = 4096


def get_checkpoint_path(pdeml):
    return pdeml.directory / "result.checkpoint.h5"


def take_single_steps(pdeml, problem, options, count, ranks=1):
    for _ in range(count):
        assert "-restart continues" in pdeml(problem, options + ONE_STEP, ranks=ranks, status=3).stderr


def interrupt_solve(pdeml, problem, options, line_count, signal_number, monitors="-tao_monitor"):
    """Send the signal after `line_count` lines of monitor output, and return the standard error.

    The solve blocks on the full pipe, so it is at most PIPE_BYTES of output (under 100 lines) further on.
    """
    (pdeml.directory / "input.petsc").write_text(problem)
    with pdeml.start(shlex.split(f"{options} -opt input.petsc -output result -restart {monitors}")) as process:
        try:
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            while line_count > 0:
                text = os.read(process.stdout.fileno(), 40)
                assert text, process.stderr.read()
                line_count -= text.count(b"\n")
            process.send_signal(signal_number)
            message = process.communicate(timeout=100)[1]
        finally:
            process.kill()
    assert process.returncode == (-signal.SIGKILL if signal_number == signal.SIGKILL else 3), message
    assert get_checkpoint_path(pdeml).exists()
    return message


def read_final_state(result):
    """Return the summary's final values, and the bytes of each floating-point dataset of the model and history."""
    state = {key: result.summary[key] for key in ("iterations", "loss", "error_estimate", "identified", "converged")}

    def collect_dataset(name, member):
        if isinstance(member, h5py.Dataset) and member.dtype == np.float64 and name.startswith(("model", "history")):
            state[name] = member[()].tobytes()

    with h5py.File(result.path("h5")) as file:
        file.visititems(collect_dataset)
    assert any(name.endswith("weights") for name in state)
    return state


def assert_restart_is_exact(pdeml, problem, options, ranks=1):
    """Assert that the restart takes fewer steps than an uninterrupted run, and ends in the same state bit for bit."""
    uninterrupted = pdeml(problem, f"{options} -tao_monitor", ranks=ranks, output="uninterrupted", status=None)
    resumed = pdeml(problem, f"{options} -restart -tao_monitor", ranks=ranks, status=uninterrupted.status)
    assert 0 < resumed.stdout.count("Function value") < uninterrupted.stdout.count("Function value")
    assert not get_checkpoint_path(pdeml).exists()
    expected, actual = read_final_state(uninterrupted), read_final_state(resumed)
    assert [name for name in expected if actual.get(name) != expected[name]] == []
    return resumed
