"""Stop signals, checkpoints and -restart."""

import signal

import numpy as np
import pytest
from restart_helpers import get_checkpoint_path, interrupt_solve

# It runs backwards, has a second time derivative, and switches halfway.
STRING = """
-domain   "x = 0..1"
-time     "t = 0..2"
-periodic x
-equation "u_tt = u_xx + if(t < 1, 1, 0)"
-terminal "u = sin(2*pi*x), u_t = 0"
-exact    "u = sin(2*pi*x)*cos(2*pi*t) + min(t - 1, 0)^2/2"
-method   fem
"""
LONG = "-fem_cells 12 -fem_degree 5 -fem_steps 150 -fem_stages 2 -fem_estimate false -fem_share 1"
POINTS = {"x": [0.1, 0.4, 0.77], "t": [0, 0.9, 1.999]}


def interrupt_time_stepping(pdeml, options, signal_number):
    """Send the signal after a few time steps, each of which prints about 25 lines."""
    return interrupt_solve(pdeml, STRING, f"{options} -checkpoint_interval 0", 200, signal_number, "-ksp_monitor")


def test_interrupted_time_stepping_restarts_on_more_ranks(pdeml):
    message = interrupt_time_stepping(pdeml, LONG, signal.SIGUSR1)
    assert "a signal" in message
    assert "-restart continues" in message
    checkpoint = get_checkpoint_path(pdeml)
    saved_bytes = checkpoint.read_bytes()
    partial = pdeml(None, f"-load {checkpoint}", probe={"x": [0.25], "t": [2]}, output="partial")
    assert partial.probed["u"] == pytest.approx(1, abs=1e-5)
    assert "-time differs" in pdeml(STRING, f"{LONG} -restart -time t=0..3", status=2).stderr
    assert checkpoint.read_bytes() == saved_bytes

    resumed = pdeml(STRING, f"{LONG} -restart", ranks=2, probe=POINTS)
    assert not checkpoint.exists()
    uninterrupted = pdeml(STRING, f"{LONG} -restart", probe=POINTS, output="uninterrupted")
    assert resumed.summary["model"] == uninterrupted.summary["model"]
    np.testing.assert_allclose(resumed.probed["u"], uninterrupted.probed["u"], atol=1e-8)


def test_refinement_restarts_after_sigkill(pdeml):
    interrupt_time_stepping(pdeml, "-tolerance 1e-5", signal.SIGKILL)
    assert pdeml(STRING, "-tolerance 1e-5 -restart").summary["errors"]["u"] < 1e-5


def test_repeated_timeouts_still_complete_a_solve(pdeml):
    """Each run takes one time step, or solves one level."""
    nonlinear = '-domain "x = 0..1"\n-equation "u_xx = u^2 + 1"\n-boundary "all: u = 0"\n-method fem'
    uninterrupted = pdeml(nonlinear, probe={"x": [0.3]}, output="uninterrupted")
    statuses = []
    while 0 not in statuses and len(statuses) < 15:
        result = pdeml(nonlinear, "-walltime 1e-3 -restart", probe={"x": [0.3]}, status=None)
        statuses.append(result.status)
    assert statuses[0] == 3
    assert statuses[-1] == 0
    assert result.probed["u"] == pytest.approx(uninterrupted.probed["u"], rel=1e-7)
