"""Coefficients that jump, across planes and between the materials of a mesh."""

import h5py
import numpy as np
import pytest
from meshes import write_joint

WALL = """
-domain   "x = 0..0.05"
-let      "k = if(x > 0.017, 390, 1.1)"
-equation "div(k*grad(u)) = 0"
-boundary "x = 0: u = 290"
-boundary "x = 0.05: k*dn(u) = 5000"
-exact    "u = 290 + 5000*if(x > 0.017, 0.017/1.1 + (x - 0.017)/390, x/1.1)"
-report   "flux = k*u_x"
-method   fem
"""
# The solution is a function of s alone, which is zero on the joint.
JOINT = """
-domain   "x = 0..2, y = 0..1"
-mesh     joint.msh
-let      "k = if(inside(copper), 10, 1), s = x - y - 0.5"
-equation "div(k*grad(u)) = 0"
-boundary "left: u = s/10"
-boundary "rest: k*dn(u) = dn(s)"
-exact    "u = s/k"
-report   "flux = k*grad(u), outflow = integral(k*dn(u), right)"
-method   fem
"""


@pytest.mark.parametrize("options", ["", "-fem_cells 5 -fem_degree 1"])
def test_the_flux_is_continuous_across_a_plane(pdeml, options):
    result = pdeml(WALL, options, probe={"x": [0.01, 0.017, 0.03]})
    assert result.summary["errors"]["u"] < 1e-11
    np.testing.assert_allclose(result.probed["flux"], 5000, rtol=1e-8)


def test_a_discontinuous_velocity_contributes_to_the_flux(pdeml):
    """The whole flux, u_x - v u, is -1."""
    options = ["-let", "v = if(x > 0.02, 30, 0)", "-equation", "u_xx = diff(v*u, x)", "-report", "flux = u_x - v*u"]
    options += ["-boundary", "x = 0: u_x = -1", "-boundary", "x = 0.05: u = 1"]
    np.testing.assert_allclose(pdeml(WALL, options, probe={"x": [0.01, 0.04]}).probed["flux"], -1, rtol=1e-5)


def test_the_materials_of_a_mesh(pdeml):
    write_joint(pdeml.directory / "joint.msh")
    result = pdeml(JOINT, "-fem_refinements 1 -fem_share 1", ranks=2)
    assert result.summary["errors"]["u"] < 1e-12
    assert result.summary["reports"]["outflow"] == pytest.approx(1)
    with h5py.File(result.path("h5")) as file:
        assert np.abs(file["reports/flux/0"][:] - [1, -1, 0]).max() < 1e-9
    (pdeml.directory / "joint.msh").unlink()
    options = ["-load", "result.h5", "-report", "moment = integral(x*inside(glass))", "-reference", "fem"]
    loaded = pdeml(None, options, output="loaded").summary
    assert loaded["reports"] == pytest.approx({"moment": 35 / 24})
    assert loaded["reference"]["errors"]["u"]["relative_l2"] < 1e-10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-equation", "k*lap(u) = 1"], "jumps, and not inside a div"),
        (["-let", "k = 1 + inside(left)"], "inside(left) needs a group of cells"),
        (["-report", "heat = integral(u, glass)"], "'glass' selects no face"),
        (["-method", "spline"], "use -method fem"),
    ],
)
def test_invalid_uses_of_materials_are_rejected(pdeml, options, message):
    write_joint(pdeml.directory / "joint.msh")
    assert message in pdeml(JOINT, options, status=2).stderr


def test_the_shipped_wire_conserves_energy(pdeml, inputs):
    reports = pdeml(inputs / "fem/wire.petsc").summary["reports"]
    power = 1e6 * np.pi * 1e-3**2
    rise = power / (2 * np.pi) * (1 / (10 * 2e-3) + np.log(2) / 0.2 + 1 / (2 * 390))
    assert reports["lost"] == pytest.approx(reports["made"], rel=1e-6)
    assert reports["hottest"] - 293 == pytest.approx(rise, rel=5e-3)
