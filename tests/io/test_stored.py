"""Results of format 1 load, and its checkpoints restart."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import pytest
from polynomials import heated_plate

STORED = Path(__file__).parent / "stored"
LINE = {"x": [0.3, 0.8], "t": [0.2, 0.9]}
PLATE = {"x": [0, 0.3, 2], "y": [-1, 0.1, 0.5], "t": [1, 1.5, 2]}
HEATED = {"u": heated_plate(*map(np.array, PLATE.values()))}
# Values computed by the program that wrote the results.
STRING = {"u": [0.33, 2.35]}
ROD = {"u": [0.78252213420520345, 0.28327872987223668]}
CART = {"Phi": [0.19905866391410432, 0.60621865689727039], "a": [-0.16286747115947331, -0.72825247445806152]}


def copy_stored_file(pdeml, name, copy):
    data = (STORED / name).read_bytes()
    (pdeml.directory / copy).write_bytes(gzip.decompress(data) if name.endswith(".gz") else data)
    return pdeml.directory / copy


def read_history(path):
    with h5py.File(path) as file:
        return {name: list(values) for name, values in file["history"].items() if name != "columns"}


def assert_values(result, expected, tolerance):
    for field, values in expected.items():
        np.testing.assert_allclose(result.probed[field], values, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "points", "expected", "ranks"),
    [
        ("format-1.h5", PLATE, HEATED, 2),
        ("format-1-fem.h5", LINE, STRING, 1),
        ("format-1-pinn.h5", LINE, ROD, 1),
        ("format-1-hjb.h5.gz", LINE, CART, 1),
        ("format-1-spline.checkpoint.h5", PLATE, HEATED, 1),
        ("format-1.checkpoint.h5", {"x": [0.3], "t": [0.2]}, {"u": [0.33]}, 1),
        ("format-1-pinn-weights.checkpoint.h5", LINE, {"u": [0.78252213420520345, 0.32539655734387196]}, 1),
        ("format-1-pinn.checkpoint.h5", LINE, {"u": [0.78252213420520345, 0.35542363829154466]}, 1),
        ("format-1-hjb.checkpoint.h5", LINE, {"Phi": [0.19902767081726283, 0.60629858738844467]}, 1),
    ],
)
def test_a_stored_file_loads_with_its_history(pdeml, name, points, expected, ranks):
    stored = copy_stored_file(pdeml, name, "stored.h5")
    loaded = pdeml(None, "-load stored.h5 -output_grid 2 -output_times 1", probe=points, ranks=ranks)
    assert_values(loaded, expected, 1e-9)
    np.testing.assert_equal(read_history(loaded.path("h5")), read_history(stored))


def test_a_fem_checkpoint_restarts(pdeml):
    """The checkpoint has the first of four steps, and a run that times out at once takes one more."""
    copy_stored_file(pdeml, "format-1.checkpoint.h5", "result.checkpoint.h5")
    assert "at t = 0.5," in pdeml(STORED / "string.petsc", "-restart -walltime 0.001", status=3).stderr
    assert pdeml(STORED / "string.petsc", "-restart").summary["errors"]["u"] < 1e-10


def test_a_spline_checkpoint_restarts(pdeml):
    """The checkpoint has the solution, but no error estimate. An added offset shows that it is not recomputed."""
    with h5py.File(copy_stored_file(pdeml, "format-1-spline.checkpoint.h5", "result.checkpoint.h5"), "r+") as file:
        for window in file["model"].values():
            window["coefficients"][:] += 1e-7
    result = pdeml(STORED / "heated-plate.petsc", "-windows 4 -spline_cells 3,3,4 -restart", probe=PLATE)
    assert_values(result, {"u": HEATED["u"] + 1e-7}, 1e-9)


@pytest.mark.parametrize(
    ("name", "problem", "options", "steps", "expected", "tolerance"),
    [
        ("pinn-weights", "rod", "-train_check_interval 150", 640, ROD, 5e-3),
        ("pinn", "rod", "", 640, ROD, 1e-4),
        ("hjb", "cart", "", 200, CART, 1e-7),
    ],
)
def test_a_network_checkpoint_restarts(pdeml, name, problem, options, steps, expected, tolerance):
    """Only a checkpoint with the optimiser's state reproduces the uninterrupted run."""
    before = read_history(copy_stored_file(pdeml, f"format-1-{name}.checkpoint.h5", "result.checkpoint.h5"))
    result = pdeml(STORED / f"{problem}.petsc", f"{options} -restart -tao_monitor", probe=LINE)
    assert result.summary["iterations"] == steps > result.stdout.count("Function value") + 50
    assert_values(result, expected, tolerance)
    after = read_history(result.path("h5"))
    assert {column: after[column][: len(rows)] for column, rows in before.items()} == before
    if name == "pinn":
        # Adam's stage ends at step 620. The later steps are those of the present Levenberg-Marquardt.
        stored = read_history(STORED / "format-1-pinn.h5")
        count = stored["iteration"].index(620) + 1
        assert after["held_out"][:count] == pytest.approx(stored["held_out"][:count], rel=1e-7)
