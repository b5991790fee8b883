"""Finite elements against known solutions: orders of convergence, and each kind of equation and condition."""

import numpy as np
import pytest

FEM = "-method fem -output_grid 2 "
ONE_MESH = FEM + "-fem_estimate false "


def make_manufactured_problem(domain, solution, operator, conditions):
    """The problem operator(u) = operator(U), in which {} stands for the function."""
    equation = f"{operator.replace('{}', 'u')} = {operator.replace('{}', 'U')}"
    return f'{domain}\n-let "U = {solution}"\n-equation "{equation}"\n{conditions}\n-exact "u = U"\n'


LINE, SQUARE, CUBE = '-domain "x = 0..1"', '-domain "x = 0..1, y = 0..1"', '-domain "x = 0..1, y = 0..1, z = 0..1"'
TIME = '\n-time "t = 0..1"'
DIRICHLET = '-boundary "all: u = U"'
MIXED = '-boundary "x = 0: u = U"\n-boundary "rest: dn(u) + u = dn(U) + U"'
INITIAL_VALUE = '\n-initial "u = U"'
PLATE = make_manufactured_problem(SQUARE, "exp(x)*sin(2*y + x)", "-div((1 + x*y)*grad({})) + {}_x", MIXED)
BLOCK = make_manufactured_problem(CUBE, "exp(x)*sin(y + z)", "lap({})", MIXED)


@pytest.mark.parametrize(
    ("problem", "shape", "degree", "cells"),
    [(PLATE, shape, degree, 8) for shape in ("box", "simplex") for degree in (1, 2, 3)]
    + [(BLOCK, "box", 3, 2), (BLOCK, "simplex", 3, 2)],
    ids=lambda value: str(value)[:28],
)
def test_order_in_space(pdeml, problem, shape, degree, cells):
    options = ONE_MESH + f"-fem_shape {shape} -fem_degree {degree} -fem_cells "
    coarse, fine = (pdeml(problem, options + str(count)).max_error for count in (cells, 2 * cells))
    assert np.log2(coarse / fine) == pytest.approx(degree + 1, abs=0.25)


# The finite element space contains this solution, so all of the error comes from time.
REACTION = make_manufactured_problem(
    LINE + TIME, "(1 + x^2)*sin(1 + 3*t)", "{}_t - {}_xx + {}^3", MIXED + INITIAL_VALUE
)


@pytest.mark.parametrize(
    ("scheme", "order"),
    [("euler", 1), ("semi-implicit", 1), ("radau -fem_stages 2", 3), ("radau -fem_stages 3", 4)],
)
def test_order_in_time(pdeml, scheme, order):
    """Between the ends of the steps, s stages have the order s + 1."""
    options = ONE_MESH + f"-fem_degree 2 -fem_cells 2 -fem_scheme {scheme} -fem_steps "
    coarse, fine = (pdeml(REACTION, options + str(steps)).max_error for steps in (12, 24))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ("-fem_scheme semi-implicit", lambda u: u - u**2 / 4),
        ("-fem_scheme euler", lambda u: 2 * (np.sqrt(1 + u) - 1)),
        ("-fem_scheme euler -ts_type beuler", lambda u: 2 * (np.sqrt(1 + u) - 1)),
    ],
)
def test_euler_steps_are_the_textbook_ones(pdeml, options, step):
    problem = LINE + TIME + '\n-periodic x\n-equation "u_t = u_xx - u^2"\n-initial "u = 1"'
    result = pdeml(problem, ONE_MESH + "-fem_cells 3 -fem_steps 4 " + options, probe={"x": [0.3], "t": [1]})
    assert result.probed["u"][0] == pytest.approx(step(step(step(step(1)))), rel=1e-6)


FLOW = """
-domain   "x = 0..1, y = 0..1"
-fields   "u, v, p"
-let      "U = cos(x)*sin(y)*decay, V = -sin(x)*cos(y)*decay, P = -(cos(2*x) + cos(2*y))/4*decay^2"
-boundary "all: u = U, v = V"
-point    "x = 0.37, y = 0.61: p = P"
-exact    "u = U, v = V, p = P"
"""
VORTEX = (
    FLOW
    + """-time "t = 0..1"
-let      "decay = exp(-0.2*t)"
-equation "u_x + v_y = 0"
-equation "v_t + u*v_x + v*v_y + p_y = 0.1*lap(v)"
-equation "u_t + u*u_x + v*u_y + p_x = 0.1*lap(u)"
-initial  "u = U, v = V"
"""
)
CHANNEL = """
-domain   "x = 0..2, y = 0..1"
-fields   "u, v, p"
-equation "u*u_x + v*u_y + p_x = 0.1*lap(u), u*v_x + v*v_y + p_y = 0.1*lap(v), u_x + v_y = 0"
-boundary "x = 2: 0.1*dn(u) - p = 0, dn(v) = 0"
-boundary "rest: u = y*(1 - y), v = 0"
-exact    "u = y*(1 - y), v = 0, p = 0.2*(2 - x)"
"""
ELASTIC = """
-domain   "x = 0..1, y = 0..1"
-fields   "u, v"
-let      "U = sin(x + y), V = exp(x)*y, a = u - U, b = v - V"
-let      "sxx = 3*a_x + b_y, syy = a_x + 3*b_y, sxy = a_y + b_x"
-equation "div([sxx, sxy]) = 0, div([sxy, syy]) = 0"
-boundary "x = 1: sxx = 0, sxy = 0"
-boundary "y = 1: sxy = 0, syy = 0"
-boundary "rest: a = 0, b = 0"
-exact    "u = U, v = V"
"""
CLAMPED_BEAM = """
-domain   "x = 0..1"
-fields   "u, m"
-equation "u_xx = m, m_xx = 24"
-boundary "all: u = 0, u_x = 0"
-exact    "u = x^2*(1 - x)^2"
"""
INITIAL_VALUE_AND_RATE = '\n-initial "u = U, u_t = U_t"'
CASES = {
    "mixed derivatives": make_manufactured_problem(SQUARE, "sin(x + 2*y)", "(2 + x)*{}_xx + {}_xy + {}_yy", MIXED),
    "oblique": make_manufactured_problem(
        SQUARE, "sin(x + 2*y)", "lap({})", '-boundary "x = 1: u_x + u_y/2 = U_x + U_y/2"\n-boundary "rest: u = U"'
    ),
    "part of a side": make_manufactured_problem(
        SQUARE, "exp(x*y)", "lap({})", '-boundary "x = 0 and y < 0.3: u = U"\n-boundary "rest: dn(u) = dn(U)"'
    ),
    "nonlinear flux": make_manufactured_problem(
        LINE,
        "exp(x)",
        "div((1 + {}_x^2)*grad({}))",
        '-boundary "x = 0: u = 1"\n-boundary "x = 1: (1 + u_x^2)*dn(u) = (1 + U_x^2)*U_x"',
    ),
    "radiation": make_manufactured_problem(
        LINE, "1 + x^3", "div((1 + {}^2)*grad({}))", '-boundary "all: dn(u) + u^4 = dn(U) + U^4"\n-guess "u = 1 + x"'
    ),
    "periodic": make_manufactured_problem(SQUARE, "exp(sin(2*pi*x))*y^2", "lap({})", "-periodic x\n" + DIRICHLET),
    "points for ends": make_manufactured_problem(LINE, "cos(3*x)", "{}_xx + {}", '-point "x = 0.31: u = U, u_x = U_x"'),
    "point off the nodes": make_manufactured_problem(
        SQUARE, "cos(x)*exp(y^2)", "lap({})", '-boundary "all: dn(u) = dn(U)"\n-point "x = 0.123, y = 0.7: u = U"'
    ),
    "floating": make_manufactured_problem(LINE, "cos(pi*x)", "{}_xx", '-boundary "all: dn(u) = 0"'),
    "transport": make_manufactured_problem(
        LINE + TIME, "sin(3*x - 2*t)", "{}_t + {}_x", '-boundary "x = 0: u = U"' + INITIAL_VALUE
    ),
    "wave": make_manufactured_problem(LINE + TIME, "sin(3*x - 4*t)", "{}_tt - {}_xx", MIXED + INITIAL_VALUE_AND_RATE),
    "viscous wave": make_manufactured_problem(
        LINE + TIME, "sin(3*x - 4*t)", "{}_tt - {}_xx - {}_xxt", MIXED + INITIAL_VALUE_AND_RATE
    ),
    "terminal": make_manufactured_problem(LINE + TIME, "sin(3*x - 2*t)", "{}_t + {}_xx", MIXED + '\n-terminal "u = U"'),
    "elasticity": ELASTIC,
    "clamped beam": CLAMPED_BEAM,
    "outflow": CHANNEL,
}


@pytest.mark.parametrize("name", CASES)
def test_the_tolerance_is_met(pdeml, name):
    assert pdeml(CASES[name], FEM + "-tolerance 1e-6").max_error < 1e-6


def test_taylor_hood_in_time_on_several_ranks(pdeml):
    options = ONE_MESH + "-fem_cells 3 -fem_degree 5 -fem_steps 4 -fem_share 1"
    serial, parallel = (pdeml(VORTEX, options, ranks=ranks).summary for ranks in (1, 3))
    assert "Taylor-Hood" in serial["model"]
    assert max(serial["errors"].values()) < 1e-4
    assert parallel["errors"] == pytest.approx(serial["errors"], rel=0.3)


@pytest.mark.parametrize("ranks", [1, 2])
def test_taylor_hood_without_an_external_direct_solver(pdeml, ranks):
    """PETSc's own LU is sequential and does not pivot, and the pressure block has a zero diagonal."""
    options = ONE_MESH + "-fem_cells 3 -fem_degree 5 -fem_steps 4 -fem_share 1 -pc_factor_mat_solver_type petsc"
    assert max(pdeml(VORTEX, options, ranks=ranks).summary["errors"].values()) < 1e-4


def test_refinement_on_several_ranks(pdeml):
    assert pdeml(CASES["periodic"], FEM + "-tolerance 1e-5 -fem_shape simplex -fem_share 100", ranks=3).max_error < 1e-5


def test_an_iterative_solver(pdeml):
    result = pdeml(BLOCK, ONE_MESH + "-fem_cells 5 -ksp_type cg -pc_type gamg -ksp_converged_reason")
    assert "CONVERGED_RTOL" in result.stdout
    assert result.max_error < 1e-4


@pytest.mark.parametrize(
    "source", ["if(0.6 < t < 0.6001, 1e4, 0)", "exp(-((t - 0.6)/1e-3)^2)/(1e-3*sqrt(pi))"], ids=["switched", "smooth"]
)
def test_a_short_pulse_is_resolved(pdeml, source):
    problem = LINE + TIME + f'\n-equation "u_t = u_xx + {source}"\n-periodic x\n-initial "u = 0"'
    result = pdeml(problem, FEM + "-tolerance 1e-4", probe={"x": [0.5, 0.5], "t": [0.5, 1]})
    np.testing.assert_allclose(result.probed["u"], [0, 1], atol=1e-4)


def test_a_narrow_source_is_resolved(pdeml):
    problem = LINE + '\n-equation "-u_xx = 1 + exp(-((x - 0.4)/5e-4)^2)/(5e-4*sqrt(pi))"\n-boundary "all: u = 0"'
    result = pdeml(problem, FEM + "-tolerance 1e-5", probe={"x": [0.5]})
    assert result.probed["u"][0] == pytest.approx(0.125 + 0.2, rel=1e-4)


def test_the_estimate_on_a_fixed_mesh_bounds_the_error(pdeml):
    result = pdeml(PLATE, FEM + "-fem_cells 9 -fem_degree 1 -tolerance 1e-5", status=3)
    assert result.max_error < result.summary["error_estimate"] < 10 * result.max_error


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (LINE + '\n-equation "u_xx = 1"\n-boundary "all: dn(u) = 0"', "-fem_memory 1e-3", "no solution"),
        (LINE + '\n-equation "u_xx + 10*exp(u) = 0"\n-boundary "all: u = 0"', "", "Newton"),
        (LINE + TIME + '\n-equation "u_t = u_xx + u^2"\n-periodic x\n-initial "u = 2"', "-fem_cells 3", "blow up"),
        (REACTION, "-fem_cells 50 -fem_steps 1000000 -walltime 1", "-walltime"),
        (PLATE + '-boundary "y = 0 and 0.3 < x < 0.31: u = U"', "-fem_cells 2 -fem_estimate false", "no face"),
    ],
    ids=["incompatible", "past the fold", "blow-up", "timeout", "missed patch"],
)
def test_a_failed_solve_is_unfinished(pdeml, problem, options, message):
    assert message in pdeml(problem, FEM + options, status=3).stderr


def make_regulator_problem(states):
    """With z_t = u, L = |u|^2/2 and G = |z|^2/2, the value is |z|^2/(2s) + (d/2) sigma^2 log s, for s = 2 - t."""
    return f"""
-time "t = 0..1"
-state "z[1..{states}]"
-control "u[1..{states}]"
-domain "z = -3..3"
-dynamics "z_t = u"
-noise 0.3
-running_cost "dot(u, u)/2"
-terminal_cost "dot(z, z)/2"
-start 1
"""


@pytest.mark.parametrize(("states", "options"), [(2, "-tolerance 1e-4"), (3, "-fem_cells 3 -fem_estimate false")])
def test_the_value_of_a_control_problem(pdeml, states, options):
    start = {f"z{i + 1}": [1] for i in range(states)} | {"t": [0]}
    result = pdeml(make_regulator_problem(states), FEM + options, probe=start)
    assert result.probed["Phi"][0] == pytest.approx(
        states * (0.25 + 0.045 * np.log(2)), rel=1e-3 if states > 2 else 2e-4
    )
