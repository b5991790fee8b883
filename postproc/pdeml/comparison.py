"""Errors against a reference solution, and the table of those that -reference measures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdeml.tables import print_header, print_row

NORM_TITLES = {"relative_l2": "Relative L2", "mean": "Mean", "maximum": "Maximum"}


def compute_relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """Return |actual - expected| / |expected| in the Euclidean norm over all entries."""
    return float(np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(np.asarray(expected)))


def format_error(value: float | None) -> str:
    """An exact zero means that the run ended on the reference's own mesh, which says nothing of its error."""
    return "-" if value is None else "same" if value == 0 else f"{value:.1e}"


def print_comparison_header() -> None:
    print_header("Run", "Field", *NORM_TITLES.values(), "Seconds", "Unknowns", "Finished")


def print_comparison_rows(label: str, summary: dict[str, Any]) -> None:
    """Print one row for each field of a run that had -reference."""
    cost = [f"{summary['seconds']:.3g}", summary["unknowns"], "yes" if summary["converged"] else "no"]
    for field, errors in summary["reference"]["errors"].items():
        print_row(label, field, *(format_error(errors[norm]) for norm in NORM_TITLES), *cost)
