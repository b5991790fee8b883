"""Lays out the panels of a figure: fields, errors, residuals, trajectories, time series and convergence."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pdeml.panels import draw_quantity
from pdeml.results import Result

Panel = Callable[[Any], None]
MAX_FIELDS, MAX_STATES = 4, 6
# Columns of the history that are counters, and so are not plotted.
COUNTER_COLUMNS = {"window", "iteration", "step", "steps", "unknowns"}


def make_quantity_panel(
    result: Result, name: str, title: str, time: float | None, is_difference: bool = False
) -> Panel:
    return partial(draw_quantity, result=result, name=name, title=title, time=time, is_difference=is_difference)


def draw_convergence(axes: Any, result: Result) -> None:
    history = result.history()
    by_size = "unknowns" in history
    for name, values in history.items():
        if name not in COUNTER_COLUMNS and (values > 0).any():
            abscissae = history["unknowns"] if by_size else np.arange(1, len(values) + 1)
            axes.plot(abscissae, np.where(values > 0, values, np.nan), ".-" if len(values) < 60 else "-", label=name)
    axes.set(title="convergence", xlabel="unknowns" if by_size else "iteration", yscale="log")
    if by_size:
        sizes = history["unknowns"][:: -math.ceil(len(history["unknowns"]) / 4)]
        axes.set_xscale("log")
        axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
        axes.set_xticks([], minor=True)
    axes.legend(frameon=False, fontsize="small")


def has_convergence_history(result: Result) -> bool:
    return any((values > 0).any() for name, values in result.history().items() if name not in COUNTER_COLUMNS)


def draw_series(axes: Any, result: Result, name: str) -> None:
    series, time = result.summary["series"], result.axes[-1]
    axes.plot(series[time], np.array(series[name], dtype=float))
    axes.set(title=name, xlabel=time)


def draw_value_function(axes: Any, result: Result, time: float) -> None:
    paths = result.paths()
    is_line = len(result.shown) == 1
    draw_quantity(axes, result, "Phi", "Phi and paths", None if is_line else time)
    axes.autoscale(False)
    x, y = (paths[axis].T for axis in (result.shown[0], result.axes[-1] if is_line else result.shown[1]))
    axes.plot(x, y, color="white", linewidth=0.6, alpha=0.8)
    axes.plot(x[-1], y[-1], "o", color="tab:red", markersize=2)


def draw_states(axes: Any, result: Result) -> None:
    *states, (time_axis, times) = result.paths().items()
    for index, (name, values) in enumerate(states[:MAX_STATES]):
        axes.plot(times.T, values.T, color=f"C{index}", linewidth=0.6, alpha=0.7)[0].set_label(name)
    axes.set(title="states", xlabel=time_axis)
    axes.legend(frameon=False, fontsize="small")


def list_panels(result: Result, names: Sequence[str], time: float | None) -> list[Panel]:
    panels: list[Panel] = []
    if result.has_paths:
        start = float(result.times[0]) if time is None else time
        time = time if len(result.shown) == 1 else start
        panels += [partial(draw_value_function, result=result, time=start), partial(draw_states, result=result)]
    default_names = [*result.names("fields"), *result.names("controls")[:2], *result.names("reports")][:MAX_FIELDS]
    for name in names or default_names:
        if not (result.has_paths and name == "Phi"):
            panels.append(make_quantity_panel(result, name, name, time))
        for group, title in {"errors": "error", "differences": "difference"}.items():
            if name in result.names(group):
                panels.append(
                    make_quantity_panel(result, f"{group}/{name}", f"{title} in {name}", time, is_difference=True)
                )
    for index in sorted(result.names("residuals"), key=int)[: len(names or default_names)]:
        panels.append(make_quantity_panel(result, f"residuals/{index}", f"residual {index}", time, is_difference=True))
    series_names = [name for name in result.summary["series"] if name not in result.axes]
    panels += [partial(draw_series, result=result, name=name) for name in series_names]
    return [*panels, partial(draw_convergence, result=result)] if has_convergence_history(result) else panels


def format_caption(result: Result) -> str:
    summary = result.summary
    parts = [f"{result.path.stem}: {summary['method']}", f"{summary['unknowns']} unknowns"]
    if summary["error_estimate"] is not None:
        parts.append(f"estimated error {summary['error_estimate']:.1e}")
    if summary.get("objective") is not None:
        parts.append(f"cost {summary['objective']:.5g}")
    parts += [f"{name} = {value:.6g}" for name, value in summary["identified"].items() if value is not None]
    return ", ".join(parts if summary["converged"] else [*parts, "UNFINISHED"])


def save_panels(panels: Sequence[Panel], title: str, path: Path, dpi: int, columns: int | None = None) -> None:
    columns = columns or math.ceil(len(panels) / math.ceil(len(panels) / 4))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4 * columns, 3.2 * rows + 0.3), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for index, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, index))
    figure.savefig(path, dpi=dpi)
