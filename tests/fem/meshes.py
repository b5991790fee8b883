"""Small Gmsh files, made without Gmsh."""

import itertools

import numpy as np

LINE, TRIANGLE, QUADRANGLE = 1, 2, 3


def write_annulus(path, rings=3, rays=8, quadrangles=False):
    """A polygonal quarter of 1 < r < 2, in format 2.2, with the groups inner, outer, cuts and plate."""
    number = np.arange(1, (rings + 1) * (rays + 1) + 1).reshape(rings + 1, rays + 1)
    radius, angle = np.meshgrid(np.linspace(1, 2, rings + 1), np.linspace(0, np.pi / 2, rays + 1), indexing="ij")
    points = zip(number.flat, (radius * np.cos(angle)).flat, (radius * np.sin(angle)).flat, strict=True)
    edges = [(1, number[0]), (2, number[-1]), (3, number[:, 0]), (3, number[:, -1])]
    elements = [(LINE, group, pair) for group, nodes in edges for pair in itertools.pairwise(nodes)]
    for i, j in itertools.product(range(rings), range(rays)):
        # The first corner differs from cell to cell, so that neighbours see their common edge in both directions.
        a, b, c, d = np.roll([number[i, j], number[i + 1, j], number[i + 1, j + 1], number[i, j + 1]], i + j)
        elements += (
            [(QUADRANGLE, 4, (a, b, c, d))] if quadrangles else [(TRIANGLE, 4, t) for t in [(a, b, c), (a, c, d)]]
        )
    write_mesh(path, {"inner": (1, 1), "outer": (1, 2), "cuts": (1, 3), "plate": (2, 4)}, list(points), elements)


def write_mesh(path, groups, points, elements):
    """groups[name] is (dimension, tag), a point is (tag, x, y), and an element is (type, group tag, point tags)."""
    lines = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat", "$PhysicalNames", str(len(groups))]
    lines += [*(f'{dimension} {number} "{name}"' for name, (dimension, number) in groups.items()), "$EndPhysicalNames"]
    lines += ["$Nodes", str(len(points)), *(f"{n} {x:.17g} {y:.17g} 0" for n, x, y in points), "$EndNodes"]
    lines += ["$Elements", str(len(elements))]
    lines += [f"{n} {kind} 2 {group} {group} {' '.join(map(str, c))}" for n, (kind, group, c) in enumerate(elements, 1)]
    path.write_text("\n".join([*lines, "$EndElements", ""]))


def write_joint(path):
    """The box 0..2 by 0..1, with copper left of the line x = 0.5 + y and glass right of it.

    Faces and cells use the same group numbers, as Gmsh allows, and one point is in no cell.
    """
    points = [(1, 0, 0), (2, 0.5, 0), (3, 2, 0), (4, 2, 1), (5, 1.5, 1), (6, 0, 1), (7, 9, 9)]
    elements = [(LINE, 1, (6, 1)), (LINE, 2, (3, 4))]
    elements += [(TRIANGLE, 2, (1, 2, 6)), (TRIANGLE, 2, (2, 5, 6)), (TRIANGLE, 1, (2, 3, 5)), (TRIANGLE, 1, (3, 5, 4))]
    write_mesh(path, {"left": (1, 1), "right": (1, 2), "glass": (2, 1), "copper": (2, 2)}, points, elements)


ANNULUS = """
-domain   "x = 0..2, y = 0..2"
-region   "1 < x^2 + y^2 < 4"
-let      "U = exp(x/2)*cos(y)"
-equation "lap(u) = lap(U)"
-boundary "inner: u = U"
-boundary "outer: dn(u) + 2*u = dn(U) + 2*U"
-boundary "rest: dn(u) = dn(U)"
-exact    "u = U"
-method   fem
-mesh     annulus.msh
"""
