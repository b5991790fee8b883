"""Finite elements on tensors, cylindrical coordinates, complex fields and parameters."""

import h5py
import numpy as np
import pytest

CASES = {
    "tractions in SI units": """
-domain   "x = 0..1, y = 0..1"
-fields   "a, b"
-let      "d = [a, b], D = [sin(x)*y, exp(x*y/2)]/1000"
-let      "stress(v) = 1e11*(grad(v) + transpose(grad(v)) + 2*div(v)*eye(2))"
-equation "div(stress(d)) = div(stress(D))"
-boundary "x = 0: d = D"
-boundary "rest: dot(stress(d), normal) = dot(stress(D), normal)"
-exact    "a = D[1], b = D[2]"
""",
    "a cylinder with its axis": """
-domain      "r = 0..1, z = 0..1"
-coordinates cylindrical
-fields      "a, w"
-let         "d = [a, 0, w], D = [sin(r)*exp(z), 0, cos(r*z)]"
-let         "stress(v) = grad(v) + transpose(grad(v)) + 2*div(v)*eye(3)"
-equation    "div(stress(d)) = div(stress(D))"
-boundary    "z = 0: a = D[1], w = D[3]"
-boundary    "rest: dot(stress(d), normal) = dot(stress(D), normal)"
-exact       "a = D[1], w = D[3]"
""",
    "flow in a pipe": """
-domain      "r = 0..1, z = 0..2"
-coordinates cylindrical
-fields      "a, w, p"
-let         "v = [a, 0, w]"
-equation    "dot(grad(v), v) + grad(p) = lap(v), div(v) = 0"
-boundary    "all: a = 0, w = 1 - r^2"
-point       "r = 1, z = 0: p = 0"
-exact       "w = 1 - r^2, p = -4*z"
""",
    "an outgoing wave": """
-domain   "x = 0..1"
-complex  u
-equation "u_xx + 25*u = 0"
-boundary "x = 0: u = 1"
-boundary "x = 1: dn(u) = 5*i*u"
-exact    "u = exp(5*i*x)"
""",
    "a range of a parameter": """
-domain    "x = 0..1"
-parameter "k = 1..2"
-equation  "k*u_xx = -1"
-boundary  "all: u = 0"
-exact     "u = x*(1 - x)/(2*k)"
""",
}


@pytest.mark.parametrize("name", CASES)
def test_the_tolerance_is_met(pdeml, name):
    errors = pdeml(CASES[name], "-method fem -tolerance 1e-6").summary["errors"]
    assert errors
    assert all(error < 1e-6 for error in errors.values()), errors


def test_a_pulse_from_a_table_is_resolved(pdeml):
    """Its spline is the parabola through the three rows, which holds 4/3 of 0.001."""
    (pdeml.directory / "pulse.csv").write_text("t,q\n0.6,0\n0.601,1\n0.602,0\n")
    problem = """
    -domain   "x = 0..1"
    -time     "t = 0..1"
    -table    "q(t) = pulse.csv"
    -equation "u_t = u_xx + if(0.6 < t < 0.602, q(t), 0)"
    -initial  "u = 0"
    -boundary "all: dn(u) = 0"
    """
    result = pdeml(problem, "-method fem", probe={"x": [0.5, 0.5], "t": [0.59, 1]})
    np.testing.assert_allclose(result.probed["u"], [0, 0.004 / 3], atol=1e-9)


@pytest.mark.parametrize(("times", "given"), [("-3..-1", "-initial"), ("1..3", "-terminal"), ("2..3", "-terminal")])
def test_the_final_time_may_equal_a_petsc_sentinel_value(pdeml, times, given):
    sign = "+" if given == "-initial" else "-"
    problem = f"-domain x = 0..1\n-time t = {times}\n-let g = x*cos(t)\n-equation u_t = {sign}u_xx - x*sin(t)\n"
    result = pdeml(f"{problem}{given} u = g\n-boundary all: u = g\n-exact u = g\n-method fem")
    assert result.summary["errors"]["u"] < 1e-6
    with h5py.File(result.path("h5")) as file:
        assert sorted(file["model/times"][()][[0, -1]]) == pytest.approx([float(end) for end in times.split("..")])
