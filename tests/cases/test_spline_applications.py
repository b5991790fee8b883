"""Splines on implicit and meshed domains, with measurements, constraints, materials and units, against closed forms."""

import numpy as np
import pytest
from meshes import write_annulus

PROBLEMS = {
    "Neumann on a circle": """
        -domain x = -1..1, y = -1..1\n -region hole: x^2 + y^2 > 0.25\n -let g = x*(1 + 0.25/(x^2 + y^2))
        -equation lap(u) = 0\n -boundary hole: dn(u) = 0\n -boundary rest: u = g
    """,
    "Robin on a circle": """
        -domain x = -1..1, y = -1..1\n -region x^2 + y^2 < 0.81\n -let g = x^2 - y^2 + x
        -equation lap(u) = 0\n -boundary all: dn(u) + 2*u = (2*(x^2 - y^2) + x)/0.9 + 2*g
    """,
    "a ball": """
        -domain x = -1..1, y = -1..1, z = -1..1\n -region x^2 + y^2 + z^2 < 1\n -let g = exp(x)*cos(0.6*y + 0.8*z)
        -equation lap(u) = 0\n -boundary all: u = g
    """,
    "heat in a disc": """
        -domain x = -1..1, y = -1..1\n -time t = 0..0.5\n -region x^2 + y^2 < 1\n -let g = exp(-2*t)*cos(x + y)
        -equation u_t = lap(u)\n -boundary all: u = g\n -initial u = g\n -windows 2
    """,
    "a condition that changes along a side": """
        -domain x = -1..1, y = 0..1\n -let g = sqrt((sqrt(x^2 + y^2) - x)/2)\n -equation lap(u) = 0
        -boundary y = 0 and x < 0: dn(u) = 0\n -boundary rest: u = g\n -tolerance 1e-3
    """,
    "two materials": """
        -domain x = 0..1\n -time t = 0..1\n -let k = if(x < 0.5, 1, 4)\n -equation u_t = div(k*grad(u))
        -let g = exp(-t)*if(x < 0.5, sin(x - 0.5), sin((x - 0.5)/2)/2)\n -boundary all: u = g\n -initial u = g
    """,
}
ROD = "-domain x = 0..1\n-boundary all: u = x\n-data data.csv\n"
DATA_POINTS = (np.arange(200) + 0.5) / 200


def write_rod_data(pdeml, noise, seed=0):
    """u_xx = -ln(2) u_x^2, and (k u_x)_x = 0 with k = 1 + x."""
    pdeml.write_csv(
        "data.csv",
        x=DATA_POINTS,
        u=np.log2(1 + DATA_POINTS) + np.random.default_rng(seed).normal(0, noise, DATA_POINTS.size),
    )


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_tolerance_is_met(pdeml, name):
    summary = pdeml(f"-tolerance 1e-5\n{PROBLEMS[name]}\n-exact u = g\n-output_grid 2").summary
    assert summary["errors"]["u"] < (1e-3 if "-tolerance" in PROBLEMS[name] else 1e-5)


def test_an_implicit_domain_on_three_ranks(pdeml):
    result = pdeml(PROBLEMS["Neumann on a circle"] + "\n-exact u = g", "-spline_share 1", ranks=3)
    assert result.summary["errors"]["u"] < 1e-6


def test_a_mesh_as_the_domain(pdeml):
    write_annulus(pdeml.directory / "ring.msh")
    ring = """
        -domain x = 0..2, y = 0..2\n -mesh ring.msh\n -let g = exp(x/2)*sin(y/2)\n -equation lap(u) = 0
        -boundary inner: dn(u) = dn(g)\n -boundary rest: u = g\n -exact u = g
    """
    assert pdeml(ring, "-method spline -tolerance 1e-5").summary["errors"]["u"] < 1e-5


def test_a_re_entrant_corner(pdeml, inputs):
    assert pdeml(inputs / "real/l-shape.petsc", "-output_grid 2").summary["errors"]["u"] < 1e-4


def test_a_cooled_plate_conserves_energy(pdeml, inputs):
    reports = pdeml(inputs / "real/cooled-plate.petsc").summary["reports"]
    assert reports["cooling"] == pytest.approx(10 * (1.75 + np.pi * (0.0625 - 0.04)), rel=2e-4)


def test_an_eigenvalue(pdeml, inputs):
    assert pdeml(inputs / "real/drum.petsc").summary["identified"]["k"] == pytest.approx(2.404825557695773, rel=1e-7)


def test_the_solution_is_independent_of_units(pdeml):
    problem = """
        -domain x = 0..L\n -let k = E*(1 + (u/A)^2), g = A*sin(3*x/L)\n -exact u = g\n -boundary x = 0: u = 0
        -equation diff(k*u_x, x) = diff(E*(1 + (g/A)^2)*g_x, x)
        -boundary x = L: E*u_x + E*u*u^2/A^2/L = E*g_x + E*g^3/A^2/L
    """
    dimensionless, physical = (
        pdeml(f"{problem}\n-let {values}").summary for values in ("L = 1, E = 1, A = 1", "L = 1e-6, E = 1e11, A = 1e-9")
    )
    assert physical["iterations"] == dimensionless["iterations"]
    assert physical["errors"]["u"] == pytest.approx(dimensionless["errors"]["u"], rel=0.05)


def test_two_constants_of_a_transient_problem_are_identified(pdeml, inputs):
    actual = pdeml(inputs / "real/diffusivity.petsc", "-spline_share 1", ranks=2).summary["identified"]
    assert actual == pytest.approx({"kappa": 0.05, "loss": 0.3}, rel=0.03)


def test_standard_errors_have_the_nominal_coverage(pdeml):
    scores = []
    for seed in range(40):
        write_rod_data(pdeml, 1e-2, seed)
        summary = pdeml(ROD + "-unknown a = 1\n-equation u_xx = -a*u_x^2\n-output_grid 2").summary
        scores.append((summary["identified"]["a"] - np.log(2)) / summary["standard_errors"]["a"])
    assert 0.5 <= np.mean(np.abs(scores) < 1) <= 0.85
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.3


@pytest.mark.parametrize(
    "problem",
    [
        "-equation u_xx = -a*b*u_x^2",
        "-fields u, v\n-equation u_xx = -a*u_x^2, v_xx = b\n-boundary all: v = 0",
    ],
)
def test_an_unidentifiable_constant_is_reported(pdeml, problem):
    write_rod_data(pdeml, 1e-3)
    assert "b: other values" in pdeml(f"{ROD}-unknown a = 1, b = 2\n{problem}", status=3).stderr


def test_an_unknown_coefficient_field(pdeml):
    write_rod_data(pdeml, 1e-4)
    problem = ROD + "-fields u, k\n-equation diff(k*u_x, x) = 0\n-boundary x = 0: k = 1\n-exact k = 1 + x"
    assert pdeml(problem).summary["errors"]["k"] < 2e-3


@pytest.mark.parametrize("equation", ["", "-equation lap(u) = 0"])
def test_smoothing_removes_most_of_the_noise(pdeml, equation):
    random = np.random.default_rng(1)
    x, y = random.random((2, 500))
    pdeml.write_csv("data.csv", x=x, y=y, u=np.exp(x) * np.sin(y + 1) + random.normal(0, 0.017, 500))
    result = pdeml(f"-domain x = 0..1, y = 0..1\n-data data.csv\n-exact u = exp(x)*sin(y + 1)\n{equation}")
    assert result.summary["errors"]["u"] < 3e-3


WELL = "-domain x = 0..pi\n-unknown E = 2\n-equation -u_xx = E*u\n-boundary all: u = 0\n"


@pytest.mark.parametrize(("guess", "value"), [("", 1), ("-guess u = x*(pi - x)*(pi/2 - x)", 4)])
def test_the_initial_guess_selects_the_eigenmode(pdeml, guess, value):
    assert pdeml(f"{WELL}-constraint integral(u^2) = 1\n{guess}").summary["identified"]["E"] == pytest.approx(value)


@pytest.mark.parametrize("rest", ["-constraint integral(u^2) = -1", "-constraint integral(u^2) = 1\n-guess u = 0"])
def test_a_constraint_that_is_not_met_is_unfinished(pdeml, rest):
    assert "-constraint is not met" in pdeml(WELL + rest, status=3).stderr


def test_a_distant_initial_guess_reaches_the_global_minimum(pdeml):
    random = np.random.default_rng(2)
    x, t = random.random(300), 2 * random.random(300)
    pdeml.write_csv("data.csv", x=x, t=t, u=np.sin(np.pi * x) * np.cos(3 * np.pi * t) + random.normal(0, 0.01, 300))
    string = "-domain x = 0..1\n-time t = 0..2\n-initial u = sin(pi*x), u_t = 0\n-boundary all: u = 0\n-data data.csv\n"
    actual = pdeml(string + "-unknown c = 1\n-equation u_tt = c^2*u_xx").summary["identified"]["c"]
    assert abs(actual) == pytest.approx(3, rel=2e-3)
    assert "explains little" in pdeml(string + "-equation u_tt = u_xx", status=3).stderr


def test_a_free_constant_is_fixed_for_every_value_of_a_parameter(pdeml):
    sweep = """
        -domain    x = 0..1
        -parameter a = 1..2
        -equation  u_xx = a*cos(2*pi*x)
        -boundary  all: dn(u) = 0
        -exact     u = -a*(1 + cos(2*pi*x))/(2*pi)^2
    """
    assert pdeml(sweep).summary["errors"]["u"] < 1e-6
