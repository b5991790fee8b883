"""Results on a -region or a -mesh. Cubic splines represent each solution exactly, on the whole bounding box."""

import h5py
import numpy as np
import pytest
from polynomials import FIXED_MESH

RING = (
    FIXED_MESH
    + """
-domain   "x = -1..1, y = -1..1"
-region   "rim: x^2 + y^2 < 0.9^2"
-region   "hole: x^2 + y^2 > 0.5^2"
-equation "u = x + 2"
-spline_cells 6
"""
)
AREA = np.pi * (0.9**2 - 0.5**2)
# Two hexahedra in an L, of which one is sheared.
BRICKS = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
1
2 1 "end"
$EndPhysicalNames
$Nodes
12
{}
$EndNodes
$Elements
3
1 3 2 1 1 9 10 11 12
2 5 2 2 2 1 2 3 4 5 6 7 8
3 5 2 2 2 5 6 7 8 9 10 11 12
$EndElements
""".format(
    "\n".join(
        f"{4 * z + i + 1} {x + (z == 2)} {y} {z}"
        for z in range(3)
        for i, (x, y) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)])
    )
)


def read_output_mesh(result):
    """Return the points of the visualisation mesh, and the measure of each of its simplices."""
    with h5py.File(result.path("h5")) as file:
        points, cells = file["mesh/points"][:], file["mesh/cells"][:]
        np.testing.assert_allclose(file["fields/u/0"], points[:, 0] + 2, atol=1e-7)
    dimension = cells.shape[1] - 1
    edges = (points[cells[:, 1:]] - points[cells[:, :1]])[..., :dimension]
    return points, np.linalg.det(edges) / np.prod(range(1, dimension + 1))


@pytest.fixture(scope="module")
def ring(shared_pdeml):
    reports = (
        "area = integral(1), rim_length = integral(1, rim), flux = integral(u*normal[1], hole), top = maximum(u + y)"
    )
    return shared_pdeml(RING, ["-exact", "u = 2", "-report", reports], ranks=2, output="ring")


def test_the_visualisation_mesh_fits_an_annulus(ring):
    points, areas = read_output_mesh(ring)
    radii = np.linalg.norm(points, axis=1)
    assert [radii.min(), radii.max()] == pytest.approx([0.5, 0.9], abs=1e-6)
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(AREA, rel=1e-3)


def test_the_visualisation_mesh_fits_a_ball(pdeml):
    _, volumes = read_output_mesh(pdeml(RING, ["-domain", "z = -1..1", "-region", "x^2 + y^2 + z^2 < 0.9^2"]))
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(4 / 3 * np.pi * 0.9**3, rel=5e-3)


def test_reports_and_errors_are_restricted_to_the_region(ring):
    expected = {"area": AREA, "rim_length": 1.8 * np.pi, "flux": -np.pi / 4, "top": 2 + 0.9 * 2**0.5}
    assert ring.summary["reports"] == pytest.approx(expected, rel=1e-7)
    assert ring.summary["errors"]["u"] == pytest.approx(np.sqrt((0.9**2 + 0.5**2) / 4) / 2, rel=0.02)


def test_a_grid_has_no_values_outside(shared_pdeml, ring):
    with h5py.File(shared_pdeml(None, "-load ring.h5 -output_grid 5").path("h5")) as file:
        assert np.isnan(file["fields/u/0"][2]).tolist() == [True, False, True, False, True]


def test_a_reference_counts_only_where_both_have_values(shared_pdeml, ring):
    whole = shared_pdeml(FIXED_MESH + '-domain "x = -1..1, y = -1..1"\n-equation "u = 2"', "-reference ring.h5")
    reverse = shared_pdeml(None, "-load ring.h5 -reference result.h5", output="reverse")
    for result in (whole, reverse):
        assert result.summary["reference"]["errors"]["u"]["maximum"] == pytest.approx(0.9, abs=2e-3)


def test_a_probe_in_the_hole_is_rejected(pdeml):
    result = pdeml(RING, probe={"x": [0.5, 0.49], "y": [0, 0]}, status=2)
    assert "points.csv:3: the point is outside the -region" in result.stderr


@pytest.mark.parametrize("options", ["", "-method fem -fem_refinements 0"])
def test_a_mesh_of_hexahedra_is_kept_with_its_groups(pdeml, options):
    (pdeml.directory / "bricks.msh").write_text(BRICKS)
    pdeml(FIXED_MESH + '-domain "x = 0..2, y = 0..1, z = 0..2"\n-mesh bricks.msh\n-equation "u = x + 2"', options)
    (pdeml.directory / "bricks.msh").unlink()
    loaded = pdeml(None, ["-load", "result.h5", "-report", "a = integral(u), b = integral(u, end)"], output="loaded")
    assert loaded.summary["reports"] == pytest.approx({"a": 2.5 + 3, "b": 3.5})
    with h5py.File(loaded.path("h5")) as file:
        x, _, z = file["mesh/points"][:].T
        assert (x - np.maximum(z - 1, 0)).max() == pytest.approx(1)
