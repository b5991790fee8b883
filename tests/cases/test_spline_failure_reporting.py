"""The spline method reports failure, by its exit status and a message, when it cannot meet the tolerance."""

import math
import re

import pytest

ROD = "-domain x = 0..1\n-equation u_xx = -100*sin(10*x)\n-boundary all: u = sin(10*x)\n-exact u = sin(10*x)\n"


def test_a_problem_with_no_solution_is_unfinished(pdeml):
    result = pdeml("-domain x = 0..1\n-equation u_xx = 1\n-boundary all: dn(u) = 0\n", status=3)
    assert "no solution" in result.stderr
    assert result.summary["converged"] is False


@pytest.mark.parametrize("excess", [1e-1, 1e-4])
def test_incompatible_data_are_not_attributed_to_rounding_error(pdeml, excess):
    result = pdeml(f"-domain x = 0..1\n-equation u_xx = {excess} + cos(pi*x)\n-boundary all: dn(u) = 0\n", status=3)
    assert result.summary["error_estimate"] > excess


def test_a_solution_that_blows_up_is_unfinished(pdeml):
    assert "window t = " in pdeml("-time t = 0..2\n-equation u_t = u^2\n-initial u = 1\n", status=3).stderr


def test_a_tolerance_below_rounding_is_unfinished(pdeml):
    result = pdeml(ROD, "-tolerance 3e-16", status=3)
    assert "rounding" in result.stderr
    assert result.summary["errors"]["u"] < 1e-12


def test_a_source_between_the_initial_quadrature_points_is_resolved(pdeml):
    spike = """
        -domain   x = 0..1
        -let      g = x + exp(-((x - 0.4321)/2e-4)^2)
        -equation u_xx = diff(g, x, 2)
        -boundary all: u = x
    """
    assert pdeml(spike, "-tolerance 1e-4", probe={"x": [0.4321]}).probed["u"][0] == pytest.approx(1.4321, abs=1e-2)


def test_a_fixed_mesh_that_misses_a_pulse_is_unfinished(pdeml):
    pulse = "-time t = 0..2\n-equation u_t = 1 + if(1.3 < t < 1.3001, 1e4, 0)\n-initial u = 0\n"
    pdeml(pulse, "-spline_cells 6", status=3)


def test_a_fixed_mesh_is_checked_against_a_given_tolerance(pdeml):
    options = "-spline_degree 3 -spline_cells 30"
    summary = pdeml(ROD, options).summary
    assert summary["errors"]["u"] < summary["error_estimate"] < 100 * summary["errors"]["u"]
    assert "above the tolerance" in pdeml(ROD, options + " -tolerance 1e-8", status=3).stderr


def test_the_memory_limit_stops_refinement(pdeml, inputs):
    result = pdeml(inputs / "poisson-peak.petsc", "-spline_memory 0.002", status=3)
    assert "memory" in result.stderr


def test_a_timeout_is_unfinished_and_writes_the_current_iterate(pdeml):
    result = pdeml(ROD, "-tolerance 1e-12 -walltime 1e-3", status=3)
    assert "-walltime" in result.stderr
    assert result.summary["converged"] is False
    loaded = pdeml(None, "-load result.h5", probe={"x": [0, 1]}, output="loaded")
    assert loaded.probed["u"] == pytest.approx([0, math.sin(10)], abs=1e-9), "it satisfies the boundary conditions"


def test_reaching_the_iteration_limit_is_unfinished(pdeml):
    assert "had not converged" in pdeml(ROD, "-spline_cells 20 -tao_type lmvm -tao_max_it 3", status=3).stderr


def test_windows_double_when_the_optimiser_fails(pdeml):
    pendulum = "-time t = 0..8\n-equation u_tt = -sin(u)\n-initial u = 2.5, u_t = 0\n"
    options = "-spline_degree 5 -spline_cells 40 -tao_max_it 4 -spline_estimate false"
    pdeml(pendulum, options + " -windows 8", status=3)
    assert re.search(r"in (16|32|40) windows", pdeml(pendulum, options).stdout)


@pytest.mark.parametrize(
    ("equation", "boundary", "line", "is_invalid_point"),
    [
        ("u_xx + u_yy = log(x - 0.5)", "u = 0", 2, lambda x, y: x <= 0.5),
        ("u_xx + u_yy = 0", "u = sqrt(0.7 - y)", 3, lambda x, y: y > 0.7),
        ("u_xx + u_yy = log(u)", "u = -1", 2, lambda x, y: True),
    ],
)
def test_a_nan_names_its_statement_and_point(pdeml, equation, boundary, line, is_invalid_point):
    problem = f"-domain x = 0..1, y = 0..1\n-equation {equation}\n-boundary all: {boundary}\n"
    result = pdeml(problem, "-spline_share 1", ranks=3, status=1)
    (point,) = re.findall(rf"input.petsc:{line}:.* is not finite at x = ([^,]+), y = (\S+)", result.stderr)
    assert is_invalid_point(*map(float, point))
    assert not result.path("h5").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-spline_degree 1", "too low"),
        ("-spline_cells 100000", "memory"),
        ("-spline_cells 8,8,5 -windows 6", "each window needs a cell"),
        ("-spline_cells 8 -spline_midpoints 9", "cannot determine"),
        ("-spline_knots_x 0.5,0.2", "must ascend"),
        ("-spline_knots_x 0.2,0.5 -spline_cells 8", "multiple"),
        ("-tao_type brgn", "lmvm"),
    ],
)
def test_invalid_options_are_rejected(pdeml, inputs, options, message):
    assert message in pdeml(inputs / "heat2d.petsc", options, status=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-spline_solver modal", "-spline_solver modal needs a box with at least 2 space axes"),
        ("-spline_solver band -spline_memory 0.02", "GB per rank, but -spline_memory allows 0.014 GB"),
    ],
)
def test_an_unavailable_preconditioner_names_the_cause(pdeml, inputs, options, message):
    result = pdeml(inputs / "poisson2d.petsc", f"-spline_cells 64 -spline_degree 7 {options}", status=1)
    assert message in result.stderr


HARD_PROBLEMS = {
    "time derivative in a condition alone": """
        -domain x = 0..1\n -time t = 0..1\n -equation u_xx = 0\n -initial u = x\n -exact u = x*exp(-t)
        -boundary x = 0: u = 0\n -boundary x = 1: u_t + u_x = 0
    """,
    "growth from a small perturbation": """
        -time t = 0..200\n -equation u_t = (u - 1)*(2 - u)\n -initial u = 1 + 1e-7
        -exact u = 1 + 1/(1 + (1e7 - 1)*exp(-t))
    """,
    "a small field that is not zero": """
        -time t = 0..10\n -fields u, v\n -equation u_t = v, v_t = 1e-9*cos(30*t)\n -initial u = 1, v = 0
        -exact v = 1e-9*sin(30*t)/30
    """,
    "pulses after each jump of mod": """
        -time t = 0..1\n -equation u_t = if(mod(t, 0.1) < 1e-5, 1e4, 0)\n -initial u = 1
        -exact u = 1 + floor(10*t)/10 + 1e4*min(mod(t, 0.1), 1e-5)
    """,
    "a switch beside the user's knots and windows": """
        -time t = 0..1\n -equation u_t = if(t < 1/pi, 1, 0)\n -initial u = 0\n -exact u = min(t, 1/pi)
        -windows 4 -spline_knots_t 0.9
    """,
    "a jump at the periodic boundary": """
        -domain x = 0..1\n -periodic x\n -let g = if(x < 0.5, x*(0.5 - x), (x - 0.5)*(x - 1))\n -exact u = g
        -equation u - u_xx = g + if(x < 0.5, 2, -2)
    """,
    "singular Jacobian at the initial guess": """
        -domain x = 0..1\n -equation u^3 - u_xx = 8\n -boundary all: dn(u) = 0\n -exact u = 2
    """,
}


@pytest.mark.parametrize("name", HARD_PROBLEMS)
def test_hard_problems_meet_the_tolerance(pdeml, name):
    assert max(pdeml(HARD_PROBLEMS[name], "-tolerance 1e-5").summary["errors"].values()) < 1e-5


# The constant mode has the eigenvalue 1e-10, so its error hardly shows in the residual.
NEARLY_SINGULAR = """
    -domain   x = 0..1, y = 0..1
    -let      g = 1 + cos(pi*x)*cos(pi*y)
    -equation 1e-10*u - lap(u) = 1e-10*g - lap(g)
    -boundary all: dn(u) = 0
    -exact    u = g
"""


def test_a_nearly_singular_mode_on_a_fixed_mesh_is_unfinished(pdeml):
    result = pdeml(NEARLY_SINGULAR, "-spline_cells 8 -tolerance 1e-4", status=3)
    assert result.max_error > 1e-4
    assert result.summary["error_estimate"] > 1e-4


def test_refinement_resolves_a_nearly_singular_mode_or_reports_it(pdeml):
    """Rounding decides whether the tolerance is attainable, but the status must agree with the true error."""
    result = pdeml(NEARLY_SINGULAR, "-tolerance 1e-4 -spline_memory 0.05", status=None)
    if result.status == 0:
        assert result.max_error < 1e-4
    else:
        assert result.status == 3
        assert result.summary["error_estimate"] > 1e-4


def test_growth_that_a_fixed_mesh_damps_is_unfinished(pdeml):
    pdeml(HARD_PROBLEMS["growth from a small perturbation"], "-spline_cells 6", status=3)


def test_an_unresolved_disc_source_is_unfinished(pdeml):
    disc = """
        -domain   x = 0..1, y = 0..1
        -equation lap(u) = if((x - 0.3)^2 + (y - 0.4)^2 < 1e-8, 1e8, 0)
        -boundary all: u = 1
    """
    pdeml(disc, "-spline_cells 4", status=3)


@pytest.mark.parametrize("solver", ["nls", "ntr", "bnls", "bqnls"])
def test_other_tao_solvers_reach_the_same_solution(pdeml, solver):
    result = pdeml(ROD, f"-spline_degree 5 -spline_cells 12 -tao_type {solver}", status=None)
    assert result.summary["errors"]["u"] < 1e-4


@pytest.mark.parametrize(
    ("equation", "end"), [("u_xx = u + if(u > 0.5, 1, 0)", "u = 2"), ("u_xx = u + 1", "u + if(u > 0.5, 1, 0) = 3")]
)
def test_a_step_in_a_field_is_kept_beside_its_linear_terms(pdeml, equation, end):
    rod = f"""
        -domain   x = 0..1
        -equation {equation}
        -boundary all: {end}
        -exact    u = 3*cosh(x - 0.5)/cosh(0.5) - 1
    """
    assert pdeml(rod).summary["errors"]["u"] < 1e-6
