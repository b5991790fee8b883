"""-reference, on pairs of problems whose solutions differ by a known function."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

RISING = """
-domain   "x = 0..2"
-time     "t = 0..1"
-let      "slope = 0"
-equation "u_t = u_xx + slope*x"
-initial  "u = 2"
-boundary "all: u = 2 + slope*x*t"
"""
HEAT = """
-domain   "x = 0..1"
-time     "t = 0..0.2"
-equation "u_t = u_xx"
-initial  "u = sin(pi*x)"
-boundary "all: u = 0"
-exact    "u = exp(-pi^2*t)*sin(pi*x)"
"""


@pytest.fixture(scope="module")
def constant_result(shared_pdeml):
    """u = 2."""
    return shared_pdeml(RISING, output="level").path("h5")


def assert_difference_is_xt(result):
    """The difference is x t."""
    report = result.summary["reference"]
    assert report["method"] == "spline"
    assert report["errors"]["u"] == pytest.approx({"relative_l2": 1 / 3, "mean": 0.5, "maximum": 2}, rel=0.01)
    times = np.array(report["times"])
    np.testing.assert_allclose(times, [0, 0.5, 1])
    for measure, factor in {"relative_l2": 3**-0.5, "mean": 1, "maximum": 2}.items():
        np.testing.assert_allclose(report["by_time"]["u"][measure], factor * times, rtol=1e-3, atol=1e-6)


def test_error_norms_and_error_field_against_a_file(pdeml, constant_result):
    result = pdeml(RISING, f"-method fem -let slope=1 -reference {constant_result} -output_times 3", ranks=2)
    assert_difference_is_xt(result)
    with h5py.File(result.path("h5")) as file:
        np.testing.assert_allclose(file["differences/u/1"], file["mesh/points"][:, 0] / 2, atol=1e-6)
    assert "difference u" in result.path("xdmf").read_text()
    assert_difference_is_xt(
        pdeml(None, f"-load result.h5 -reference {constant_result} -output_times 3", output="loaded")
    )


def test_a_computed_reference_agrees_with_the_exact_solution(pdeml):
    summary = pdeml(HEAT, "-spline_degree 3 -spline_cells 5 -reference fem").summary
    assert summary["method"] == "spline"
    assert summary["reference"]["method"] == "fem"
    assert summary["reference"]["errors"]["u"]["relative_l2"] == pytest.approx(summary["errors"]["u"], rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-reference absent.h5", "-reference absent.h5"),
        ("-reference {} -domain x=0..3", "it covers x = 0..2"),
        ("-reference {} -domain y=0..1", "other axes"),
        ("-reference fem -method fem -fem_cells 4", "same fixed mesh"),
    ],
)
def test_an_unsuitable_reference_is_rejected(pdeml, constant_result, options, message):
    assert message in pdeml(RISING, options.format(constant_result), status=2).stderr


def test_the_table_of_methods(tmp_path):
    (tmp_path / "heat.petsc").write_text(HEAT)
    script = Path(__file__).parents[2] / "postproc/compare_methods.py"
    runs = ["-method spline -tolerance 1e-3", "-method fem -fem_cells 8 -fem_degree 1"]
    printed = subprocess.check_output([sys.executable, script, tmp_path / "heat.petsc", *runs], text=True)
    rows = [[cell.strip() for cell in line.split("|")] for line in printed.splitlines() if line.startswith("| -method")]
    assert [row[1] for row in rows] == runs
    assert float(rows[0][3]) < 1e-3 < float(rows[1][3]) < 0.03


def test_the_reference_for_a_policy_runs_within_the_walltime(pdeml):
    regulator = """
    -time "t = 0..1"
    -state x
    -control a
    -domain "x = -3..3"
    -dynamics "x_t = a"
    -noise 0.5
    -running_cost "a^2 + x^2"
    -terminal_cost "x^2"
    -start 1
    """
    report = pdeml(regulator, "-reference fem -walltime 1e6").summary["reference"]
    assert report["converged"]
    assert report["errors"]["Phi"]["relative_l2"] < 1e-4
    timed_out = pdeml(regulator, "-reference fem -walltime 1e-3", status=None)
    assert timed_out.summary["reference"]["converged"] is False
    assert "-walltime" in timed_out.stderr


def test_a_file_tuned_for_one_method_can_be_given_to_another(pdeml):
    tuned = HEAT + "-spline_cells 5\n-tao_max_it 7\n"
    assert pdeml(tuned, "-method fem -tolerance 1e-4").summary["errors"]["u"] < 1e-4
    assert "-fem_celss" in pdeml(tuned + "-fem_celss 3", "-method fem", status=2).stderr
    assert "-spline_degree" in pdeml(tuned, "-method fem -spline_degree 3", status=2).stderr
