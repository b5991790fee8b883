"""-report, against closed forms."""

import h5py
import numpy as np
import pytest
from polynomials import HEATED_PLATE, ODE, PLATE, heated_plate

REPORTS = """
-report "flux = -grad(u), heat = integral(u), outflow = integral(dn(u), all)"
-report "hottest = maximum(u), dip = minimum(u + 3*(x - 1)^2), excess = u - integral(u)/3"
"""
POINTS = {"x": np.array([0.3, 2]), "y": np.array([-0.2, 0.5]), "t": np.array([1.1, 2])}


def compute_heat(t):
    return 6 + 1.5 * t


@pytest.fixture(scope="module")
def reported(shared_pdeml):
    return shared_pdeml(HEATED_PLATE + REPORTS, "-output_grid 5,4 -output_times 3", ranks=2, probe=POINTS)


def test_scalar_reports_are_time_series(reported):
    series, t = reported.summary["series"], np.array([1, 1.5, 2])
    lowest = np.sqrt(3) - 1
    expected = {"t": t, "heat": compute_heat(t), "outflow": 18 + 12 * t, "hottest": 8 + 2 * t}
    expected["dip"] = np.full(3, lowest**3 + 3 * (lowest - 1) ** 2)
    assert list(series) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(series[name], values, rtol=1e-7, err_msg=name)
    assert reported.summary["reports"]["heat"] == series["heat"][-1]


def test_fields_are_in_probes_and_on_the_grid(reported):
    x, y, t = POINTS.values()
    expected = {"flux1": -3 * x**2, "flux2": -4 * y * t, "excess": heated_plate(x, y, t) - compute_heat(t) / 3}
    for name, values in expected.items():
        np.testing.assert_allclose(reported.probed[name], values, atol=1e-7)
    with h5py.File(reported.path("h5")) as file:
        x, y = np.meshgrid(file["grid/x"], file["grid/y"])
        np.testing.assert_allclose(file["reports/flux/2"], np.stack([-3 * x**2, -8 * y, 0 * x], axis=-1), atol=1e-7)


def test_a_loaded_result_takes_new_reports_and_keeps_them(shared_pdeml, reported):
    options = ["-load", reported.path("h5"), "-report", "top = integral(u, y = 0.5), rate = u_t"]
    assert shared_pdeml(None, options, output="new").summary["reports"] == pytest.approx({"top": 6})
    reloaded = shared_pdeml(None, "-load new.h5", probe=POINTS, output="loaded").probed
    assert list(reloaded) == ["x", "y", "t", "u", "rate"]
    np.testing.assert_allclose(reloaded["rate"], 2 * POINTS["y"] ** 2, atol=1e-7)


def test_an_integral_resolves_a_peak_narrower_than_the_mesh(pdeml):
    summary = pdeml(PLATE, ["-report", "bump = integral(exp(-((x - 0.7)^2 + (y + 0.3)^2)/0.001))"]).summary
    assert summary["reports"]["bump"] == pytest.approx(0.001 * np.pi, rel=1e-7)
    assert summary["series"] == {}


def test_a_report_of_an_ode(pdeml):
    result = pdeml(ODE, ["-report", "speed = u_t"], probe={"t": [2]})
    assert result.probed["speed"] == pytest.approx(12)
