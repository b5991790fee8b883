"""Convergence rates, every kind of problem and condition, and agreement between rank counts and solvers."""

import numpy as np
import pytest

NONLINEAR_ROD = """
-domain   x = 0..1
-let      g = sin(9*x) + x
-equation u_xx - u^3 = diff(g, x, 2) - g^3
-boundary x = 0: u = g
-boundary x = 1: dn(u) + 2*u = dn(g) + 2*g
-exact    u = g
"""

DECAY = """
-time     t = 0..2
-equation u_t = -u^2 + cos(3*t)*3 + (2 + sin(3*t))^2
-initial  u = 2
-exact    u = 2 + sin(3*t)
"""


def measure_order(pdeml, problem, options, cells):
    coarse, fine = (
        pdeml(problem, f"{options} -spline_cells {n} -spline_estimate false").max_error for n in (cells, 2 * cells)
    )
    return np.log2(coarse / fine)


@pytest.mark.parametrize(("degree", "cells", "order"), [(2, 32, 2), (3, 16, 4), (5, 12, 6), (7, 8, 8), (9, 8, 10)])
def test_order_in_space(pdeml, degree, cells, order):
    assert measure_order(pdeml, NONLINEAR_ROD, f"-spline_degree {degree}", cells) > order - 0.3


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_order_in_time(pdeml, degree):
    assert measure_order(pdeml, DECAY, f"-spline_degree {degree} -windows 4", 32) > degree + 1 - 0.3


def make_manufactured_problem(axes, solution, operator, *conditions, time=""):
    """`operator` has {u} for the field; the right side is what it does to the solution."""
    lines = [f"-domain {axes}" if axes else "", f"-time {time}" if time else "", f"-let g = {solution}", "-exact u = g"]
    return "\n".join([*lines, f"-equation {operator.format(u='u')} = {operator.format(u='g')}", *conditions]) + "\n"


SQUARE, WAVE = "x = 0..1, y = -1..1", "sin(2*x + y) + x*exp(y)"
PROBLEMS = {
    "dirichlet": make_manufactured_problem(SQUARE, WAVE, "lap({u})", "-boundary all: u = g"),
    "mixed sides": make_manufactured_problem(
        SQUARE,
        WAVE,
        "lap({u}) + x*diff({u}, y)",
        "-boundary x = 0: u = g",
        "-boundary y = 1: dn(u) + 3*u = dn(g) + 3*g",
        "-boundary rest: dn(u) = dn(g)",
    ),
    "variable robin": make_manufactured_problem(
        SQUARE, WAVE, "div((2 + x*y)*grad({u}))", "-boundary all: dn(u) + (2 + x*y)*u = dn(g) + (2 + x*y)*g"
    ),
    "radiation": make_manufactured_problem(
        SQUARE, "2 + sin(x + y)", "lap({u})", "-boundary x = 0: u = g", "-boundary rest: dn(u) + u^4 = dn(g) + g^4"
    ),
    "part of a side": make_manufactured_problem(
        SQUARE, WAVE, "lap({u})", "-boundary x = 0 and y < 0.3: u = g", "-boundary rest: dn(u) + u = dn(g) + g"
    ),
    "pure neumann": make_manufactured_problem(SQUARE, "cos(pi*x) + sin(y)", "lap({u})", "-boundary all: dn(u) = dn(g)"),
    "plate": make_manufactured_problem(SQUARE, WAVE, "lap(lap({u}))", "-boundary all: u = g, dn(u) = dn(g)"),
    "cantilever in SI units": make_manufactured_problem(
        "x = 0..2e-6",
        "1e-9*(1 - cos(1e6*x))",
        "2e11*diff({u}, x, 4)",
        "-boundary x = 0: u = 0, u_x = 0",
        "-boundary x = 2e-6: u_xx = diff(g, x, 2), u_xxx = diff(g, x, 3)",
    ),
    "torus": make_manufactured_problem(SQUARE, "exp(sin(2*pi*x))*cos(pi*y)", "{u} - lap({u})", "-periodic x, y"),
    "nonlinear cube": make_manufactured_problem(
        "x = 0..1, y = 0..1, z = 0..1", "sin(x + 2*y)*exp(z)", "lap({u}) - {u}^3", "-boundary all: u = g"
    ),
    "point conditions": make_manufactured_problem(
        "x = -3..3", "cos(2*x)", "diff({u}, x, 2) + 4*{u}", "-point x = 0: u = 1, u_x = 0"
    ),
    "pendulum": make_manufactured_problem(
        "", "sin(t) + t/5", "diff({u}, t, 2) + sin({u})", "-initial u = 0, u_t = 1.2", time="t = 0..10"
    ),
    "two ends in time": make_manufactured_problem(
        "", "exp(t)", "diff({u}, t, 2) - 2*{u}", "-initial u = 1", "-terminal u_t = exp(1)", time="t = 0..1"
    ),
    "wave": make_manufactured_problem(
        "x = 0..1",
        "sin(3*x - 4*t)",
        "diff({u}, t, 2) - lap({u})",
        "-initial u = g, u_t = diff(g, t)",
        "-boundary x = 0: u = g",
        "-boundary x = 1: dn(u) = dn(g)",
        time="t = 0..2",
    ),
    "terminal data": make_manufactured_problem(
        "x = 0..1", "exp(x*t)", "diff({u}, t) + lap({u})", "-terminal u = g", "-boundary all: u = g", time="t = 0..1"
    ),
    "transport": make_manufactured_problem(
        "x = 0..1",
        "sin(5*(x - t))",
        "diff({u}, t) + diff({u}, x)",
        "-initial u = g",
        "-boundary x = 0: u = g",
        time="t = 0..1",
    ),
    "heat in a cube": make_manufactured_problem(
        "x = 0..1, y = 0..1, z = 0..1",
        "exp(-t)*cos(x - y + z)",
        "diff({u}, t) - lap({u})",
        "-initial u = g",
        "-boundary all: u = g",
        time="t = 0..1",
    ),
    "jump in the source": """
        -domain   x = 0..1
        -equation u_xx = if(x < 0.3, 0, 2)
        -boundary x = 0: u = 0
        -boundary x = 1: u = 0.49
        -exact    u = max(x - 0.3, 0)^2
    """,
    "short pulse": """
        -time     t = 0..2
        -equation u_t = -u + if(1 < t < 1.000001, 1e6, 0)
        -initial  u = 0
        -exact    u = if(t < 1, 0, 1e6*(exp(min(t, 1.000001) - t) - exp(1 - t)))
    """,
    "stokes": """
        -domain   x = 0..1e-3, y = 0..1e-3
        -fields   u, v, p
        -let      k = 2e3, U = 1e-4*sin(k*x)*cos(k*y), V = -1e-4*cos(k*x)*sin(k*y), P = 5*sin(k*(x - y))
        -equation 1e-3*lap([u, v]) - grad(p) = 1e-3*lap([U, V]) - grad(P), u_x + v_y = 0
        -boundary all: u = U, v = V
        -exact    u = U, v = V, p = P
    """,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_default_tolerance_is_met_and_the_estimate_bounds_the_error(pdeml, name):
    result = pdeml(PROBLEMS[name])
    assert result.max_error < max(result.summary["error_estimate"], 1e-9)
    assert result.summary["error_estimate"] <= 1e-6


def test_a_zero_field_does_not_prevent_convergence(pdeml):
    channel = """
        -domain   x = 0..2, y = 0..1
        -fields   u, v, p
        -equation lap([u, v]) - grad(p) = [-pi^2*sin(pi*y), 0], u_x + v_y = 0
        -boundary all: u = sin(pi*y), v = 0
    """
    probed = pdeml(channel, probe={"x": [0.7], "y": [0.25]}).probed
    assert probed["u"][0] == pytest.approx(np.sin(np.pi / 4), rel=1e-6)
    assert abs(probed["v"][0]) < 1e-6


FLOW = """
-domain   x = 0..1, y = 0..2*pi
-time     t = 0..0.5
-fields   u, v
-periodic y
-equation u_t + v*u_x = lap(u), v_t = lap(v) - u^2
-initial  u = sin(pi*x)*cos(y), v = cos(pi*x)
-boundary all: u = 0, dn(v) = 0
-spline_degree 4,3,2
-spline_cells 7,6,4
-windows 2
-spline_estimate false
"""
POINTS = dict(zip("xyt", np.random.default_rng(0).uniform(size=(3, 40)) * [[1], [2 * np.pi], [0.5]], strict=True))


@pytest.fixture(scope="module")
def flow_on_one_rank(shared_pdeml):
    return shared_pdeml(FLOW, probe=POINTS).probed


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (2, "-spline_share 1 -spline_solver band"),
        (3, "-spline_share 1 -spline_solver sparse"),
        (4, "-spline_share 1 -spline_solver diagonal"),
        (2, "-spline_share 1 -pc_type bjacobi -sub_pc_type icc"),
        (5, ""),
    ],
)
def test_ranks_and_solvers_agree(pdeml, flow_on_one_rank, ranks, options):
    probed = pdeml(FLOW, options, ranks=ranks, probe=POINTS).probed
    for field in "uv":
        np.testing.assert_allclose(probed[field], flow_on_one_rank[field], rtol=0, atol=1e-7)


def test_more_ranks_than_points(pdeml):
    line = "-domain x = 0..1\n-equation u_xx = 2\n-boundary all: u = x\n-exact u = x^2\n"
    assert pdeml(line, "-spline_degree 2 -spline_cells 1 -spline_share 1", ranks=5).max_error < 1e-12


def test_nonuniform_knots_resolve_a_boundary_layer(pdeml):
    layer = """
        -domain   x = 0..1
        -equation u_x - 1e-2*u_xx = 1
        -boundary all: u = 0
        -exact    u = x - exp(100*(x - 1))
        -spline_cells 16
    """
    assert pdeml(layer, status=3).max_error > 1e-2
    assert pdeml(layer, "-spline_knots_x 0.8,0.93,0.98").max_error < 1e-5


@pytest.mark.parametrize("options", ["", "-spline_conditions exact"])
def test_quasi_newton_finds_the_minimum_of_gauss_newton(pdeml, options):
    penalised = """
        -domain   x = 0..1
        -time     t = 0..0.1
        -periodic x
        -equation u_t = 0.1*u_xx + u - u^3
        -initial  u = sin(2*pi*x)
        -spline_degree 3,1
        -spline_cells 10,6
        -spline_midpoints 30,12
        -windows 2
        -spline_conditions penalty
        -spline_periodicity penalty
        -spline_boundary_weight 10
    """
    points = {"x": [0, 0.3, 1], "t": [0.1, 0.1, 0.1]}
    newton = pdeml(penalised, options, probe=points).probed["u"]
    quasi = pdeml(penalised, options + " -tao_type lmvm -spline_share 1", probe=points, ranks=2).probed["u"]
    np.testing.assert_allclose(quasi, newton, atol=1e-6)
    assert newton[0] == pytest.approx(newton[2], abs=5e-3)
    assert newton[1] == pytest.approx(0.69, abs=0.03)
