"""Results as ParaView's own readers see them."""

import numpy as np
import pytest
from conftest import read_with_paraview
from polynomials import BLOCK, HEATED_PLATE, LINE, ODE, PLATE, block, heated_plate, plate

REPORTS = '-report "slope = grad(u), shear = grad([u, x])"'
RUNS = {
    "ode": (ODE, "-output_times 1,1.5,3", 1),
    "line": (LINE, "-output_grid 7", 1),
    "heated": (HEATED_PLATE, "-output_grid 5,4 -output_times 1,1.25,2", 2),
    "block": (BLOCK, "-output_grid 5,4,3", 1),
    "reported": (PLATE + REPORTS, "-output_grid 3,4", 1),
    "elements": (PLATE + REPORTS, "-method fem -fem_cells 1 -fem_degree 3 -fem_estimate false", 1),
    "a: b/R&D <1>: 'x'": (PLATE, "-output_grid 3,4", 2),
}


@pytest.fixture(scope="module")
def dump(shared_pdeml):
    paths = [
        shared_pdeml(text, options, ranks=n, output=output_prefix).path("xdmf")
        for output_prefix, (text, options, n) in RUNS.items()
    ]
    return read_with_paraview(*paths)


@pytest.fixture(params=["default", "xdmf2"])
def datasets(request, dump):
    return dict(zip(RUNS, dump[request.param], strict=True))


def assert_dataset_matches(dataset, function, x, y=(0,), z=(0,)):
    points = np.array([(a, b, c) for c in z for b in y for a in x])
    np.testing.assert_allclose(dataset["points"], points, atol=1e-12)
    np.testing.assert_allclose(dataset["arrays"]["u"], function(*points.T), atol=1e-8)
    np.testing.assert_allclose(dataset["arrays"]["residual 1"], 0, atol=1e-6)
    assert dataset["cells"] == np.prod([max(len(axis) - 1, 1) for axis in (x, y, z)])


def test_an_ode_has_time_along_x(datasets):
    (dataset,) = datasets["ode"]
    assert_dataset_matches(dataset, lambda t, y, z: t**3, [1, 1.5, 3])


def test_a_line(datasets):
    (dataset,) = datasets["line"]
    assert_dataset_matches(dataset, lambda x, y, z: x**3, np.linspace(-1, 2, 7))


def test_a_plane_at_several_times(datasets):
    assert [dataset["time"] for dataset in datasets["heated"]] == [1, 1.25, 2]
    for dataset in datasets["heated"]:
        assert sorted(dataset["arrays"]) == ["error u", "residual 1", "u"]
        assert_dataset_matches(
            dataset, lambda x, y, z, t=dataset["time"]: heated_plate(x, y, t), np.linspace(0, 2, 5), [-1, -0.5, 0, 0.5]
        )


def test_a_block(datasets):
    (dataset,) = datasets["block"]
    assert_dataset_matches(dataset, block, np.linspace(0, 2, 5), [-1, -0.5, 0, 0.5], [3, 3.5, 4])


def test_an_output_prefix_with_xdmf_metacharacters(datasets):
    (dataset,) = datasets[list(RUNS)[-1]]
    assert_dataset_matches(dataset, lambda x, y, z: plate(x, y), [0, 1, 2], [-1, -0.5, 0, 0.5])


@pytest.mark.parametrize("name", ["reported", "elements"])
def test_vectors_and_matrices_keep_their_components(datasets, name):
    (dataset,) = datasets[name]
    x, y, zero = np.array(dataset["points"]).T
    np.testing.assert_allclose(np.transpose(dataset["arrays"]["slope"]), [3 * x**2, 4 * y, zero], atol=1e-7)
    np.testing.assert_allclose(
        np.transpose(dataset["arrays"]["shear"])[:4], [3 * x**2, 4 * y, zero, zero + 1], atol=1e-7
    )
