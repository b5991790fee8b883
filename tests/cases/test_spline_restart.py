"""An interrupted spline solve restarts from its checkpoint."""

import signal

import h5py
import pytest
from restart_helpers import get_checkpoint_path, interrupt_solve

BACKWARD_WAVE = """
    -domain x = 0..1\n -time t = 0..8\n -periodic x\n -equation u_tt = u_xx\n -terminal u = sin(2*pi*x), u_t = 0
    -exact u = sin(2*pi*x)*cos(2*pi*t)\n -output_grid 2
"""
STEADY = "-domain x = 0..1\n -equation u_xx = u^2 + 1\n -boundary all: u = 0\n -output_grid 2"


@pytest.mark.parametrize(
    ("options", "signal_number"),
    [("-spline_cells 12,160 -windows 80", signal.SIGUSR1), ("-tolerance 1e-7", signal.SIGKILL)],
)
def test_interrupted_time_marching_restarts_on_more_ranks(pdeml, options, signal_number):
    interrupt_solve(pdeml, BACKWARD_WAVE, f"{options} -checkpoint_interval 0", 30, signal_number)
    partial = pdeml(None, "-load result.checkpoint.h5", probe={"x": [0.25], "t": [8]}, output="partial")
    assert partial.probed["u"] == pytest.approx(1, abs=1e-2)
    assert pdeml(BACKWARD_WAVE, f"{options} -restart", ranks=2).max_error < 1e-6
    assert not get_checkpoint_path(pdeml).exists()


def test_a_checkpoint_holds_the_completed_level_and_the_current_one(pdeml):
    options = "-tolerance 1e-11"
    for line_count in range(100, 1000, 100):
        get_checkpoint_path(pdeml).unlink(missing_ok=True)
        interrupt_solve(pdeml, BACKWARD_WAVE, options, line_count, signal.SIGUSR1)
        with h5py.File(get_checkpoint_path(pdeml)) as file:
            if {"solved", "partial"} <= set(file["state"]):
                break
    else:
        pytest.fail("no signal arrived during the second level")
    completed = pdeml(None, "-load result.h5", probe={"x": [0.25], "t": [0.5]}, output="completed")
    assert completed.probed["u"] == pytest.approx(-1, abs=1e-2), "the result is the completed level"
    assert pdeml(BACKWARD_WAVE, f"{options} -restart", ranks=3).max_error < 1e-11


@pytest.mark.parametrize("options", ["", "-spline_cells 8"])
def test_an_immediate_timeout_leaves_a_usable_checkpoint(pdeml, options):
    expected = pdeml(STEADY, options, probe={"x": [0.3]}, output="uninterrupted").probed["u"]
    pdeml(STEADY, f"{options} -walltime 1e-3 -restart", status=3)
    assert get_checkpoint_path(pdeml).exists()
    assert pdeml(STEADY, f"{options} -restart", probe={"x": [0.3]}).probed["u"] == pytest.approx(expected, rel=1e-6)
