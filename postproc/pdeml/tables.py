"""Numeric CSV files, and Markdown tables on standard output."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Columns = Mapping[str, Array]


def read_csv(path: Path) -> Columns:
    header, *rows = path.read_text().splitlines()
    return dict(zip(header.split(","), np.loadtxt(rows, delimiter=",", ndmin=2).T, strict=True))


def write_csv(path: Path, columns: Columns) -> None:
    """Each column is flattened in C order."""
    rows = np.column_stack([column.ravel() for column in columns.values()])
    np.savetxt(path, rows, delimiter=",", header=",".join(columns), comments="")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: object) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)
