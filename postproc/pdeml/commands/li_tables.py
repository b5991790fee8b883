"""Reproduce the spline rows of tables 3.1 to 3.7 of Li (2024), beside the published errors.

Each row solves an input of inputs/li2024 and takes Li's own measure on a 500 x 500 grid, or 50^3 in the cube. Where
there is no closed form, the reference is pdeml's default method at a tolerance far below the row's error.
"""

import argparse
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from pdeml.comparison import compute_relative_error
from pdeml.runner import ROOT, solve_problem
from pdeml.tables import Array, Columns, print_header, print_row


def make_grid(**axes: Array) -> Columns:
    return dict(zip(axes, (mesh.ravel() for mesh in np.meshgrid(*axes.values(), indexing="ij")), strict=True))


def make_axis(low: float, high: float, count: int = 500) -> Array:
    return np.linspace(low, high, count)


POINTS = {
    "poisson2d": make_grid(x=make_axis(0, 1), y=make_axis(0, 1)),
    "poisson3d": make_grid(x=make_axis(0, 1, 50), y=make_axis(0, 1, 50), z=make_axis(0, 1, 50)),
    "schrodinger": make_grid(x=make_axis(-5, 5), t=make_axis(0, np.pi / 2)),
    "allen-cahn": make_grid(x=make_axis(0, 1), t=make_axis(0, 0.05)),
    "taylor-green": make_grid(x=make_axis(-np.pi, np.pi), y=make_axis(-np.pi, np.pi), t=np.array([0.0, 40.0])),
    "burgers": make_grid(x=make_axis(-1, 1), t=make_axis(0, 1)),
}


@cache
def compute_reference(case: str) -> Columns:
    points = POINTS[case]
    if case == "poisson2d":
        return {"u": points["x"] ** 2 * (points["x"] - 1) ** 2 * points["y"] * (points["y"] - 1) ** 2}
    if case == "poisson3d":
        return {"u": np.sin(np.pi * points["x"]) * np.sin(np.pi * points["y"]) * np.sin(np.pi * points["z"])}
    if case == "taylor-green":
        return {"u": np.cos(points["x"]) * np.sin(points["y"]) * np.exp(-0.02 * points["t"])}
    solved = solve_problem(ROOT / f"inputs/{case}.petsc", probe=points)
    if solved.status:
        raise RuntimeError(f"the reference for {case} missed its tolerance")
    return solved.probed


def measure_u_error(actual: Columns, expected: Columns) -> float:
    return compute_relative_error(actual["u"], expected["u"])


def measure_modulus_error(actual: Columns, expected: Columns) -> float:
    return compute_relative_error(np.hypot(actual["u"], actual["v"]), np.hypot(expected["u"], expected["v"]))


def make_measure_at_time(time: float) -> Callable[[Columns, Columns], float]:
    return lambda actual, expected: compute_relative_error(
        actual["u"][actual["t"] == time], expected["u"][actual["t"] == time]
    )


def measure_boundary_error(actual: Columns, expected: Columns) -> float:
    on_side = np.isin(actual["x"], (0, 1)) | np.isin(actual["y"], (0, 1))
    return float(np.abs(actual["u"] - expected["u"])[on_side].mean())


MEASURES = {
    "relative L2": measure_u_error,
    "relative L2 of abs(h)": measure_modulus_error,
    "relative L2 of u, t = 40": make_measure_at_time(40),
    "relative L2 of u, t = 0": make_measure_at_time(0),
    "mean on the boundary": measure_boundary_error,
}


@dataclass(frozen=True)
class Row:
    table: str
    case: str
    model: str
    options: str
    published: dict[str, float]


def make_boundary_row(model: str, options: str, boundary: float, interior: float) -> Row:
    return Row("3.6", "poisson2d", model, options, {"mean on the boundary": boundary, "relative L2": interior})


ROWS = [
    Row("3.1", "poisson2d", "32 x 32", "", {"relative L2": 6.5e-4}),
    Row("3.2", "poisson3d", "32 x 32 x 32", "", {"relative L2": 1.86e-6}),
    Row("3.3", "schrodinger", "128 x 96", "-spline_cells 125,95", {"relative L2 of abs(h)": 0.058}),
    Row("3.3", "schrodinger", "192 x 128", "-spline_cells 189,127", {"relative L2 of abs(h)": 0.055}),
    Row("3.3", "schrodinger", "256 x 192", "", {"relative L2 of abs(h)": 0.038}),
    Row("3.4", "allen-cahn", "256 x 192", "", {"relative L2": 0.0014}),
    Row(
        "3.5",
        "taylor-green",
        "40 x 40 x 200",
        "",
        {"relative L2 of u, t = 40": 0.022, "relative L2 of u, t = 0": 1.84e-5},
    ),
    make_boundary_row("w = 1", "-spline_boundary_weight 1", 0.0017, 0.45),
    make_boundary_row("w = 10", "-spline_boundary_weight 10", 8.68e-5, 0.024),
    make_boundary_row("w = 100", "", 5.02e-6, 6.5e-4),
    make_boundary_row("projection", "-spline_conditions exact", 9.84e-8, 3.29e-5),
    Row("3.7", "burgers", "192 x 100", "-spline_cells 189,99 -spline_midpoints 200,100", {"relative L2": 0.061}),
    Row("3.7", "burgers", "256 x 192", "", {"relative L2": 0.042}),
    Row(
        "3.7",
        "burgers",
        "192 x 100, seq2seq",
        "-spline_cells 189,90 -spline_midpoints 200,100 -windows 10",
        {"relative L2": 0.049},
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="such as 3.1; all by default")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--options", default="", help="more pdeml options, such as '-tao_type lmvm'")
    arguments = parser.parse_args()
    print_header("Table", "Problem", "Nodes", "Measure", "Published", "pdeml", "Seconds")
    exceeded_count = 0
    for row in (row for row in ROWS if row.table in arguments.tables or not arguments.tables):
        options = ["-spline_estimate", "false", *shlex.split(row.options), *shlex.split(arguments.options)]
        problem = ROOT / f"inputs/li2024/spline-{row.case}.petsc"
        solved = solve_problem(problem, options, POINTS[row.case], ["mpirun", "-n", str(arguments.ranks)])
        for measure, published in row.published.items():
            error = MEASURES[measure](solved.probed, compute_reference(row.case))
            exceeded_count += not error <= published
            cells = [row.table, row.case, row.model, measure, f"{published:.2e}", f"{error:.2e}"]
            print_row(*cells, f"{solved.summary['seconds']:.2f}")
    print(
        f"{exceeded_count} errors are above the published ones"
        if exceeded_count
        else "Every error is at or below the published one"
    )
    sys.exit(int(exceeded_count > 0))
