"""The reader, the figures and the renderer of postproc/."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import ENVIRONMENT, PROGRAM, ROOT
from matplotlib.figure import Figure
from matplotlib.image import imread
from polynomials import BLOCK, HEATED_PLATE, LINE, block, heated_plate

from pdeml.figures import list_panels
from pdeml.panels import slice_tetrahedra, split_into_simplices
from pdeml.results import Result

REGULATOR = """
-time "t = 0..1"
-state x
-control a
-dynamics "x_t = a"
-noise 0.5
-running_cost "a^2 + x^2"
-terminal_cost "x^2"
-start 1
"""


@pytest.fixture(scope="module")
def heated(shared_pdeml):
    options = ["-output_grid", "5,4", "-output_times", "3", "-report", "slope = grad(u), heat = integral(u)"]
    return shared_pdeml(HEATED_PLATE, options, output="heated").path("h5")


def run_script(launcher, name, *arguments):
    command = [*launcher, ROOT / "postproc" / name, *arguments]
    environment = ENVIRONMENT | {"PDEML_PROGRAM": str(PROGRAM)}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=200)


def get_panel_titles(result):
    figure = Figure()
    for panel in list_panels(result, [], None):
        panel(figure.add_subplot())
    return [axes.get_title() for axes in figure.axes]


def test_the_reader_gives_arrays_that_match_its_coordinates(heated):
    result = Result(heated.with_suffix(""))
    x, y = result.coordinates()
    np.testing.assert_allclose(result.array("u", time=1.4), heated_plate(x, y, 1.5), atol=1e-8)
    np.testing.assert_allclose(result.all_times("slope")[..., 1], 4 * y * result.times[:, None, None], atol=1e-7)
    with pytest.raises(ValueError, match="it has u, slope"):
        result.array("v")


def test_a_figure_has_a_panel_for_all_that_a_result_holds(heated, pdeml):
    at_end = [f"{title}, t = 2" for title in ("u", "error in u", "|slope|", "residual 1")]
    assert get_panel_titles(Result(heated)) == [*at_end, "heat", "convergence"]
    assert get_panel_titles(Result(pdeml(LINE).output_prefix))[:2] == ["u", "residual 1"]
    assert get_panel_titles(Result(pdeml(REGULATOR, "-hjb_judge_paths 4").output_prefix))[:3] == [
        "Phi and paths",
        "states",
        "a",
    ]


def test_a_volume_mesh_is_sliced_by_a_plane(pdeml):
    result = Result(pdeml(BLOCK, "-method fem -fem_cells 1 -fem_degree 3 -fem_estimate false").output_prefix)
    x, y, z = result.coordinates()
    cut = slice_tetrahedra(split_into_simplices(result), z - 3.51, np.column_stack([x, y, result.array("u")]))
    sides = cut[:, 1:, :2] - cut[:, :1, :2]
    assert np.abs(np.linalg.det(sides)).sum() / 2 == pytest.approx(3)
    np.testing.assert_allclose(cut[..., 2], block(cut[..., 0], cut[..., 1], 3.51), atol=0.02)


def test_runs_are_compared_in_a_table_and_a_figure(heated, pdeml):
    shifted = pdeml(HEATED_PLATE, ["-let", "U = x^3 + 2*y^2*t + 0.25"]).path("h5")
    process = run_script(
        [sys.executable], "compare_runs.py", heated, shifted, "-o", pdeml.directory / "difference.png", "--dpi=30"
    )
    assert "| 2.5e-01 | 2.5e-01 |" in process.stdout, process.stderr
    assert imread(pdeml.directory / "difference.png").shape[1] == 240


def test_plot_writes_a_figure_beside_the_result(heated):
    process = run_script([sys.executable], "plot.py", heated, "--show", "u", "--dpi=30")
    assert process.stdout.strip() == str(heated.with_suffix(".png")), process.stderr
    assert imread(heated.with_suffix(".png")).std() > 0


def test_a_sweep_prints_a_row_for_each_architecture(tmp_path):
    (tmp_path / "line.petsc").write_text(LINE)
    (tmp_path / "reference.csv").write_text("x,u\n-0.5,-0.125\n1.5,3.375\n")
    arguments = [tmp_path / "line.petsc", "4x1", "4,3", "--seeds", "0", "--reference", tmp_path / "reference.csv"]
    process = run_script([sys.executable], "sweep.py", *arguments, "--", "-train_refine_steps", "20")
    rows = [line.strip("| ").split(" | ") for line in process.stdout.splitlines()[2:]]
    assert [row[0] for row in rows] == ["4", "4-3"], process.stderr
    assert all(float(row[2]) < 1e-2 for row in rows)


def test_a_published_table_is_reproduced():
    process = run_script([sys.executable], "li_tables.py", "3.1", "--ranks", "1")
    assert process.returncode == 0, process.stdout + process.stderr
    assert "| 3.1 | poisson2d |" in process.stdout


def test_paraview_renders_the_field(heated, tmp_path):
    arguments = [heated.with_suffix(".xdmf"), tmp_path / "plate.png", "--size", "200", "150"]
    process = run_script(["xvfb-run", "-a", "-s", "-noreset", "pvpython"], "render.py", *arguments)
    assert process.returncode == 0, process.stderr
    row = imread(tmp_path / "plate.png")[75]
    assert row[45, 1] + 0.3 < row[155, 1] < 0.95, "the plate goes from dark to yellow, as x^3 grows"
