"""Draws one quantity of a result on a matplotlib Axes, as a curve or as a colour map of a plane."""

from typing import Any

import numpy as np

from pdeml.results import Indices, Result
from pdeml.tables import Array

# The simplices of a cell, by its dimension and its number of corners.
SIMPLICES = {
    (2, 4): [(0, 1, 2), (0, 2, 3)],
    (3, 8): [(0, 1, 2, 6), (0, 2, 3, 6), (0, 3, 7, 6), (0, 7, 4, 6), (0, 4, 5, 6), (0, 5, 1, 6)],
}
# Marching tetrahedra: the number of corners below the plane, and the edges on which a triangle's vertices lie.
SECTION_TRIANGLES = [
    (1, [(0, 1), (0, 2), (0, 3)]),
    (2, [(0, 2), (0, 3), (1, 3)]),
    (2, [(0, 2), (1, 3), (1, 2)]),
    (3, [(0, 3), (1, 3), (2, 3)]),
]


def split_into_simplices(result: Result) -> Indices:
    cells, dimension = result.cells(), len(result.shown)
    pattern = SIMPLICES.get((dimension, cells.shape[1]))
    return cells if pattern is None else cells[:, np.array(pattern)].reshape(-1, dimension + 1)


def slice_tetrahedra(tetrahedra: Indices, heights: Array, columns: Array) -> Array:
    """Interpolates columns[point][k] onto the triangles where the height is zero, as [triangle][corner][k]."""
    ordered = np.take_along_axis(tetrahedra, heights[tetrahedra].argsort(axis=1), axis=1)
    below = (heights[ordered] < 0).sum(axis=1)
    triangles = []
    for count, edges in SECTION_TRIANGLES:
        low, high = np.moveaxis(ordered[below == count][:, np.array(edges)], -1, 0)
        fraction = (heights[low] / (heights[low] - heights[high]))[..., None]
        triangles.append(columns[low] + fraction * (columns[high] - columns[low]))
    return np.concatenate(triangles)


def choose_colour_map(values: Array, is_difference: bool) -> dict[str, Any]:
    """A difference gets a diverging map, centred on zero, whose range excludes outliers."""
    finite = values[np.isfinite(values)]
    if not is_difference or not finite.size:
        return {"cmap": "viridis"}
    limit = float(np.quantile(np.abs(finite), 0.998)) or 1e-300
    return {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}


def compute_magnitude(result: Result, values: Array, leading_dimensions: int = 0) -> Array:
    """Return the Euclidean norm of a vector, or the Frobenius norm of a matrix."""
    component_dimensions = tuple(range(leading_dimensions + (1 if result.has_mesh else len(result.shown)), values.ndim))
    return np.sqrt((values**2).sum(axis=component_dimensions)) if component_dimensions else values


def draw_line(axes: Any, result: Result, name: str, time: float | None, is_difference: bool) -> tuple[Any, list[str]]:
    """With several times and none chosen, this is a map of space and time."""
    (x,) = result.coordinates()
    order = x.argsort()
    axes.set_xlabel(result.shown[0])
    if len(result.times) < 2 or time is not None:
        axes.plot(x[order], compute_magnitude(result, result.array(name, time))[order], linewidth=1.2)
        axes.ticklabel_format(axis="y", scilimits=(-3, 4))
        return None, format_fixed_time(result, time)
    values = compute_magnitude(result, result.all_times(name), leading_dimensions=1)[:, order]
    axes.set_ylabel(result.time_axis)
    return axes.pcolormesh(
        x[order], result.times, values, shading="gouraud", **choose_colour_map(values, is_difference)
    ), []


def format_fixed_time(result: Result, time: float | None) -> list[str]:
    return [f"{result.time_axis} = {result.times[result.time_index(time)]:.4g}"] if result.time_axis else []


def draw_plane(axes: Any, result: Result, name: str, time: float | None, is_difference: bool) -> tuple[Any, list[str]]:
    """A volume is sliced at the middle of its last axis."""
    x, y, *depth = result.coordinates()
    values, fixed_coordinates = compute_magnitude(result, result.array(name, time)), format_fixed_time(result, time)
    axes.set(xlabel=result.shown[0], ylabel=result.shown[1], xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    if 1 / 4 < np.ptp(x) / np.ptp(y) < 4:
        axes.set_aspect("equal")
    if not result.has_mesh:
        if depth:
            x, y, z, values = (array[len(array) // 2] for array in (x, y, depth[0], values))
            fixed_coordinates.append(f"{result.shown[2]} = {z.flat[0]:.4g}")
        shading = "nearest" if np.isnan(values).any() else "gouraud"
        return axes.pcolormesh(
            x, y, values, shading=shading, **choose_colour_map(values, is_difference)
        ), fixed_coordinates
    triangles = split_into_simplices(result)
    if depth:
        middle = (depth[0].min() + depth[0].max()) / 2
        x, y, values = slice_tetrahedra(triangles, depth[0] - middle, np.column_stack([x, y, values])).reshape(-1, 3).T
        triangles = np.arange(len(x)).reshape(-1, 3)
        fixed_coordinates.append(f"{result.shown[2]} = {middle if abs(middle) > 1e-9 * np.ptp(depth[0]) else 0:.4g}")
    if not len(triangles):
        return None, fixed_coordinates
    return axes.tripcolor(
        x, y, values, triangles=triangles, shading="gouraud", **choose_colour_map(values, is_difference)
    ), fixed_coordinates


def draw_quantity(
    axes: Any, result: Result, name: str, title: str, time: float | None = None, is_difference: bool = False
) -> None:
    if result.array(name).ndim > result.coordinates()[0].ndim:
        title = f"|{title}|"
    image, fixed_coordinates = (draw_line if len(result.shown) == 1 else draw_plane)(
        axes, result, name, time, is_difference
    )
    axes.set_title(", ".join([title, *fixed_coordinates]), parse_math=False)
    if image is not None:
        image.set_rasterized(True)
        bar = axes.figure.colorbar(image, cax=axes.inset_axes([1.03, 0, 0.05, 1]))
        bar.formatter.set_powerlimits((-2, 4))
        bar.ax.yaxis.set_offset_position("left")
