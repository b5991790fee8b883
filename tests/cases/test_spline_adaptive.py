"""Adaptive choice of a spline's knots, degrees and time windows."""

import os
import statistics

import h5py
import numpy as np
import pytest
from manufactured import make_case

# `make acceptance` sets this to 120. The quick subset has at most two axes.
CASE_COUNT = int(os.environ.get("PDEML_MANUFACTURED", "0"))
ACCEPTANCE_LIMIT = "-walltime 120" if CASE_COUNT else ""

FRONT = """
    -domain   x = 0..4
    -time     t = 0..2
    -let      g = 1 - tanh((x - 1 - t)/0.04)
    -equation u_t + u*u_x = 0.02*u_xx
    -initial  u = g
    -boundary all: u = g
    -exact    u = g
"""


def read_windows(result):
    with h5py.File(result.path("h5")) as file:
        model = file["model"]
        groups = [model[f"window_{i}"] for i in range(len(model))]
        return [{name: group[name][:] for name in group} | dict(group.attrs) for group in groups]


def test_manufactured_problems_meet_their_tolerances(pdeml):
    cases = [make_case(seed) for seed in range(CASE_COUNT or 30)]
    cases = [case for case in cases if CASE_COUNT or case.text.count("-domain") + case.text.count("-time") <= 2]
    ratios, converged_count = [], 0
    for case in cases:
        result = pdeml(case.text, f"-tolerance {case.tolerance} -output_grid 2 {ACCEPTANCE_LIMIT}", status=None)
        assert result.status in (0, 3), case.text + result.stderr
        if result.status == 0:
            error = result.summary["errors"]["u"]
            assert error <= case.tolerance, case.text
            ratios.append(result.summary["error_estimate"] / error)
            converged_count += 1
    median = statistics.median(ratios)
    print(f"{converged_count} of {len(cases)} finished; effectivity index: min {min(ratios):.2g}, median {median:.2g}")
    assert converged_count >= 0.95 * len(cases)
    assert 1 <= median <= 10


def test_knots_refine_at_a_moving_front_and_coarsen_behind_it(pdeml):
    result = pdeml(FRONT, "-tolerance 1e-4")
    assert result.summary["errors"]["u"] < 1e-4
    last = read_windows(result)[-1]
    widths, midpoints = np.diff(last["knots_0"]), (last["knots_0"][1:] + last["knots_0"][:-1]) / 2
    assert midpoints[widths.argmin()] == pytest.approx(3, abs=0.15)
    assert widths[np.abs(midpoints - 1).argmin()] > 10 * widths.min()


def test_a_growing_subcommunicator_gives_the_same_solution(pdeml):
    points = {"x": np.linspace(2.8, 3.2, 9), "t": np.full(9, 2)}
    one = pdeml(FRONT, "-tolerance 1e-4", probe=points).probed["u"]
    assert pdeml(FRONT, "-tolerance 1e-4 -spline_share 500", probe=points, ranks=3).probed["u"] == pytest.approx(
        one, abs=1e-5
    )


def test_windows_grow_through_a_stiff_decay(pdeml):
    stiff = "-time t = 0..1000\n-equation u_t = 1e4*(1 + t - u) + 1\n-initial u = 1001\n"
    result = pdeml(stiff, "-tolerance 1e-9", probe={"t": [1e-4, 500]})
    assert result.probed["u"] == pytest.approx([1.0001 + 1000 / np.e, 501], rel=1e-6)
    lengths = [np.ptp(window["knots_0"]) for window in read_windows(result)]
    assert len(lengths) < 100
    assert max(lengths) > 1e5 * min(lengths)


def test_a_smooth_solution_gets_a_high_degree(pdeml, inputs):
    (window,) = read_windows(pdeml(inputs / "poisson3d.petsc", "-tolerance 1e-9 -output_grid 2"))
    assert min(window["degrees"]) >= 9
    assert len(window["knots_0"]) < 8


def test_a_weighted_residual_handles_a_singular_source(pdeml):
    singular = "-domain x = 0..1\n-equation u_xx = -0.21*x^(-1.3)\n-boundary all: u = x^0.7\n-exact u = x^0.7\n"
    assert pdeml(singular, "-tolerance 1e-5").summary["errors"]["u"] < 1e-5


def test_continuation_converges_from_a_poor_initial_guess(pdeml):
    steady = """
        -domain   x = -1..1
        -let      g = -tanh(x/0.02)
        -equation u*u_x + u - g = 0.01*u_xx
        -boundary all: u = g
        -exact    u = g
    """
    assert pdeml(steady, "-tolerance 1e-8 -tao_max_it 12").summary["errors"]["u"] < 1e-8


def test_the_modal_solver_matches_the_banded_factorisation(pdeml, inputs):
    options = "-spline_degree 5,5,3 -spline_cells 6,6,2 -windows 2 -tolerance 0.9 -output_grid 2 -spline_solver"
    points = {"x": [0.3, -2], "y": [1, 0.5], "t": [20, 90]}
    band = pdeml(inputs / "taylor-green.petsc", f"{options} band", probe=points).probed
    modal = pdeml(inputs / "taylor-green.petsc", f"{options} modal -spline_share 1", probe=points, ranks=2).probed
    for field in "uvp":
        assert modal[field] == pytest.approx(band[field], abs=1e-5)


def test_out_of_core_windows_keep_their_values(pdeml):
    heat = """
        -domain   x = 0..1
        -time     t = 0..1
        -equation u_t = u_xx/10
        -initial  u = sin(pi*x)
        -boundary all: u = 0
    """
    times = np.linspace(0, 1, 7)
    options = "-spline_degree 3,2 -spline_cells 4000,250 -windows 250 -spline_estimate false -output_grid 2"
    result = pdeml(heat, options, probe={"x": np.full(7, 0.5), "t": times})
    assert result.summary["unknowns"] * 8 > 20e6
    assert result.probed["u"] == pytest.approx(np.exp(-(np.pi**2) * times / 10), rel=1e-7)


def test_the_error_of_a_value_function_is_measured_along_its_trajectories(pdeml):
    regulator = """
        -time t = 0..1\n -state x\n -control a\n -dynamics x_t = a\n -noise 0.5\n -start 1\n -domain x = -4..4
        -running_cost a^2/2\n -terminal_cost 2*x^2
    """
    result = pdeml(regulator, "-method spline -tolerance 1e-8", probe={"x": [1], "t": [0]})
    assert result.probed["Phi"][0] == pytest.approx(2 / 5 + np.log(5) / 8, rel=1e-8)
