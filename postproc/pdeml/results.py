"""A pdeml result as NumPy arrays.

result = Result("outputs/heat2d.h5")
x, y = result.coordinates()
u = result.array("u")  # at the last time, with the shape of x and y
"""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from pdeml.tables import Array

Indices = NDArray[np.int64]


class Result:
    """Arrays are read on demand, and the file is open only during a read."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path) if Path(path).suffix == ".h5" else Path(f"{path}.h5")
        with h5py.File(self.path) as file:
            if "pdeml_format" not in file.attrs:
                raise ValueError(f"{self.path} is not a result of pdeml")
            if "axes" not in file:
                raise ValueError(f"{self.path} has no samples; write them with pdeml -load {self.path} -output PREFIX")
            self.summary: dict[str, Any] = json.loads(file["summary"][()])
            self.axes, self.shown, series, self._columns = (
                [name for name in file[key][()].decode().split(",") if name]
                for key in ("axes/all", "axes/shown", "axes/series", "history/columns")
            )
            self.time_axis = series[0] if series else None
            self.times: Array = file["grid"][series[0]][:] if series else np.empty(0)
            self.has_mesh, self.has_paths = "mesh" in file, "paths" in file

    def read(self, dataset: str) -> Array:
        with h5py.File(self.path) as file:
            return np.asarray(file[dataset], dtype=np.float64)

    def names(self, group: str = "fields") -> list[str]:
        """Return the names in a group: fields, reports, controls, errors, differences or residuals."""
        with h5py.File(self.path) as file:
            return list(file.get(group, []))

    def time_index(self, time: float | None) -> int:
        """Return the index of the stored time nearest to `time`, or of the last one for None."""
        if not len(self.times):
            return 0
        return len(self.times) - 1 if time is None else int(np.abs(self.times - time).argmin())

    def array(self, name: str, time: float | None = None) -> Array:
        """Return a field, report or control by its name, or any samples by their path, such as errors/u.

        On a grid the indices are [z][y][x], and on a mesh [point]. A vector has a last index of 3, and a matrix two.
        """
        return self._read_samples(name, self.time_index(time))

    def all_times(self, name: str) -> Array:
        """Like array(), with a leading index for time."""
        return np.stack([self._read_samples(name, index) for index in range(max(len(self.times), 1))])

    def _read_samples(self, name: str, index: int) -> Array:
        with h5py.File(self.path) as file:
            for group in ("fields/", "reports/", "controls/", ""):
                if f"{group}{name}/{index}" in file:
                    values = np.asarray(file[f"{group}{name}/{index}"], dtype=np.float64)
                    is_matrix = values.shape[1 if self.has_mesh else len(self.shown) :] == (9,)
                    return values.reshape((*values.shape[:-1], 3, 3)) if is_matrix else values
        available = ", ".join(name for group in ("fields", "reports", "controls") for name in self.names(group))
        raise ValueError(f"{self.path} has no '{name}'; it has {available}")

    def coordinates(self) -> list[Array]:
        """Return an array with the shape of a field for each sampled axis."""
        if self.has_mesh:
            return list(self.read("mesh/points").T[: len(self.shown)])
        return list(np.meshgrid(*(self.read(f"grid/{axis}") for axis in self.shown[::-1]), indexing="ij"))[::-1]

    def cells(self) -> Indices:
        """Return the mesh's connectivity, as [cell][corner] in VTK's order."""
        return self.read("mesh/cells").astype(np.int64)

    def history(self) -> dict[str, Array]:
        return {column: self.read(f"history/{column}") for column in self._columns}

    def paths(self) -> dict[str, Array]:
        """Return the trajectories of a control problem, as [path][step] for each state and for time."""
        return dict(zip(self.axes, np.moveaxis(self.read("paths/points"), -1, 0), strict=True))
