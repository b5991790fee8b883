"""Gmsh meshes, results on the element mesh, and inputs that the finite element method rejects."""

import h5py
import numpy as np
import pytest
from conftest import read_with_paraview
from meshes import ANNULUS, write_annulus

POINTS = {"x": [1, 0, 1.1, 0.3], "y": [0, 2, 1.1, 1.5]}
EXACT = np.exp(np.array(POINTS["x"]) / 2) * np.cos(POINTS["y"])


@pytest.fixture
def annulus(pdeml):
    write_annulus(pdeml.directory / "annulus.msh")
    return pdeml


@pytest.mark.parametrize(("quadrangles", "options", "ranks"), [(False, "", 1), (True, "-fem_degree 4 -fem_share 1", 3)])
def test_named_boundaries_probes_and_loading(pdeml, quadrangles, options, ranks):
    write_annulus(pdeml.directory / "annulus.msh", quadrangles=quadrangles)
    result = pdeml(ANNULUS, "-tolerance 1e-7 " + options, ranks=ranks, probe=POINTS)
    assert result.summary["errors"]["u"] < 1e-7
    np.testing.assert_allclose(result.probed["u"], EXACT, atol=1e-6)
    with h5py.File(result.path("h5")) as file:
        x, y, _ = file["mesh/points"][:].T
        np.testing.assert_allclose(file["fields/u/0"], np.exp(x / 2) * np.cos(y), atol=1e-6)
        np.testing.assert_allclose(file["residuals/1/0"], 0, atol=1e-2)
    (pdeml.directory / "annulus.msh").unlink()
    loaded = pdeml(None, "-load result.h5", ranks=2, probe=POINTS, output="loaded")
    np.testing.assert_allclose(loaded.probed["u"], result.probed["u"], atol=1e-13)


def test_faces_are_selected_by_coordinates_and_by_several_names(annulus):
    conditions = ["-boundary", "inner or outer: u = U", "-boundary", "x = 0: u_x = U_x", "-boundary", "y = 0: u = U"]
    assert annulus(ANNULUS, ["-tolerance", "1e-5", *conditions]).summary["errors"]["u"] < 1e-5


def test_a_grid_has_no_values_outside_the_mesh(annulus):
    with h5py.File(annulus(ANNULUS, "-fem_refinements 0 -output_grid 3").path("h5")) as file:
        assert np.isnan(file["fields/u/0"][:]).tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 1]]


def make_polynomial_problem(axes, time=""):
    domain = ", ".join(f"{axis} = 0..{i + 1}" for i, axis in enumerate(axes))
    rate, start = ("u_t - U_t", '-time "t = 0..1"\n-initial "u = U"') if time else ("0", "")
    return f"""-domain "{domain}"\n{start}\n-let "U = x^2 + {axes[-1]}{time}"\n-equation "lap(u) - 2 = {rate}"
-boundary "all: u = U"\n-method fem\n-fem_cells 2\n-fem_estimate false\n"""


# The measure of the domain, which the cells must fill once, and the solution.
OUTPUT_MESHES = {
    "intervals": (make_polynomial_problem("x", "*t"), "-output_times 3", 1, 1, lambda x, y, z, t: x**2 + x * t),
    "quadrilaterals": (make_polynomial_problem("xy"), "-fem_share 1", 2, 2, lambda x, y, z, t: x**2 + y),
    "triangles": (make_polynomial_problem("xy"), "-fem_shape simplex", 1, 2, lambda x, y, z, t: x**2 + y),
    "hexahedra": (make_polynomial_problem("xyz"), "", 1, 6, lambda x, y, z, t: x**2 + z),
    "tetrahedra": (make_polynomial_problem("xyz"), "-fem_shape simplex", 1, 6, lambda x, y, z, t: x**2 + z),
}


def compute_signed_measures(corners):
    """corners[cell][corner][axis] describes simplices or parallelepipeds."""
    neighbours, factor = {2: ([1], 1), 3: ([1, 2], 1 / 2), 8: ([1, 3, 4], 1)}.get(corners.shape[1], (None, None))
    if neighbours is None:
        neighbours, factor = ([1, 2, 3], 1 / 6) if corners[..., 2].any() else ([1, 3], 1)
    return factor * np.linalg.det((corners[:, neighbours] - corners[:, :1])[..., : len(neighbours)])


def test_paraview_reads_the_element_mesh(pdeml):
    results = {
        name: pdeml(text, options, ranks=n, output=name) for name, (text, options, n, *_) in OUTPUT_MESHES.items()
    }
    for name, result in results.items():
        with h5py.File(result.path("h5")) as file:
            sizes = compute_signed_measures(file["mesh/points"][:][file["mesh/cells"][:]])
        assert sizes.min() > 0
        assert sizes.sum() == pytest.approx(OUTPUT_MESHES[name][3])
    shown = ["intervals", "quadrilaterals", "triangles"]
    for by_reader in read_with_paraview(*(results[name].path("xdmf") for name in shown)).values():
        for name, datasets in zip(shown, by_reader, strict=True):
            assert len(datasets) == (3 if name == "intervals" else 1)
            for dataset in datasets:
                expected = OUTPUT_MESHES[name][4](*np.array(dataset["points"]).T, dataset["time"])
                np.testing.assert_allclose(dataset["arrays"]["u"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-mesh absent.msh", "there is no file"),
        ("-mesh input.petsc", "not a readable Gmsh mesh"),
        ("-mesh cut.msh", "not a readable Gmsh mesh"),
        ("-domain z=0..1", "dimension 2"),
        ("-domain x=0..1", "outside the -domain"),
        ("-boundary 'rim: u = 0'", "no physical group named 'rim'"),
        ("-boundary 'plate: u = 0' -boundary 'rest: u = 1'", "selects no face"),
        ("-boundary 'inner: u = 0'", "missing boundary condition"),
        ("-boundary 'all: u = 0' -boundary 'inner: u = 1'", "already set on these faces"),
        ("-point 'x = 0.1, y = 0.1: u = 0'", "outside the mesh"),
        ("-probe hole.csv", "hole.csv:3: the point is outside the mesh"),
        ("-method hjb", "the method hjb cannot solve a problem with a -mesh; use -method"),
        ("-fem_cells 4", "has its own cells"),
    ],
)
def test_a_invalid_mesh_is_rejected(annulus, options, message):
    (annulus.directory / "cut.msh").write_text((annulus.directory / "annulus.msh").read_text()[:900])
    (annulus.directory / "hole.csv").write_text("x,y\n1,1\n0.5,0.5\n")
    assert message in annulus(ANNULUS, options, status=2, ranks=2 if "rim" in options else 1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-equation u_xxxx=1 -boundary 'all: u = 0, u_x = 0'", "third or higher order in space; use -method spline"),
        ("-equation u_xx^3=1", "does not enter linearly"),
        ("-equation (1+u_x^2)*u_xx=1", "depends on a gradient"),
        ("-equation 'if(x < 0.5, 1, 2)*u_xx = 1'", "jumps"),
        ("-boundary 'all: dn(u)^3 + u = 1'", "linear neither"),
        ("-boundary 'all: u^3 = 1'", "must give the value of one field"),
        ("-time t=0..1 -equation u_tt+u_xx=0 -initial u=0 -terminal u=1", "both ends of time"),
        ("-time t=0..1 -equation u_t=u_xx -initial u=0 -fem_scheme euler", "needs -fem_steps"),
        ("-fem_cells 100000 -fem_memory 0.01", "of memory"),
    ],
)
def test_problems_without_a_weak_form_are_rejected(pdeml, options, message):
    problem = '-domain "x = 0..1"\n-equation "u_xx = 1"\n-boundary "all: u = 0"\n-method fem'
    assert message in pdeml(problem, options, status=2).stderr
