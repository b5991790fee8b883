"""Time one Adam step of each network workload beside its peers, one core each, and print the ratios.

The peers are pinn_jax.py and pinn_deepxde.py. The rate counts the matrix products alone: a multiplication
and an addition for each weight, channel and point, once forwards and twice backwards.
"""

import argparse
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harness import (
    compare_step_on_two_ranks,
    create_network_parser,
    create_peer_timer,
    create_timer,
    ensure_jax,
    measure_peak_memory,
    print_ratio_header,
    report_ratio,
    report_targets,
    require_peers,
    time_interleaved,
)

from pdeml.runner import ROOT


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: list[int]
    columns: int  # points times the channels of their jets, over all terms
    target: float

    @property
    def path(self) -> Path:
        return ROOT / f"inputs/bench/pinn-{self.name}.petsc"

    def compute_rate(self, milliseconds: float, sizes: list[int] | None = None) -> float:
        """In GFLOP/s. The first layer is left out, since most channels of its input are zero."""
        weights = sum(a * b for a, b in pairwise((sizes or self.sizes)[1:]))
        return 6e-6 * weights * self.columns / milliseconds


POISSON = Workload("poisson2d", [2, *[60] * 5, 1], 2000 * 4 + 750 * 2 + 250, 1.5)
BURGERS = Workload("burgers", [2, *[20] * 8, 1], 10000 * 3 + 200, 1.6)
WORKLOADS = [
    POISSON,
    BURGERS,
    Workload("allen-cahn", [2, *[100] * 5, 1], 20000 * 3 + 2 * 250 + 500, 1.1),
    Workload("taylor-green", [3, *[128] * 3, 3], 8192 * 4 + 2 * 8192, 1.1),
]


def format_rate(rate: float, precision: str, peak: float | None) -> str:
    fraction = f" ({rate / peak / (2 if precision == 'single' else 1):.0%} of peak)" if peak else ""
    return f"{rate:.0f} GFLOP/s{fraction}"


def compare_peer(workload: Workload, precision: str, library: str, arguments: argparse.Namespace) -> bool:
    python = ensure_jax(arguments) if library == "JAX" else arguments.deepxde / "bin/python"
    script = arguments.peers / f"pinn_{library.lower()}.py"
    options = [workload.name, "--precision", precision, "--repeats" if library == "JAX" else "--steps", "5"]
    pdeml_time, peer_time = time_interleaved(
        create_timer(workload.path, "-precision", precision),
        create_peer_timer(python, script, *options),
        arguments.rounds,
    )
    return report_ratio(
        f"{workload.name}, {precision}",
        f"{pdeml_time:.3g} ms, {format_rate(workload.compute_rate(pdeml_time), precision, arguments.peak)}",
        f"{library}, {peer_time:.4g} ms",
        peer_time / pdeml_time,
        workload.target if library == "JAX" else 10,
    )


def compare_width(workload: Workload, width: int, precision: str, arguments: argparse.Namespace) -> bool:
    sizes = [workload.sizes[0], *[width] * (len(workload.sizes) - 2), workload.sizes[-1]]
    options = ["-precision", precision, "-train_steps", "9"]
    base_time, resized_time = time_interleaved(
        create_timer(workload.path, *options),
        create_timer(workload.path, *options, "-net_width", str(width)),
        arguments.rounds,
    )
    return report_ratio(
        f"{workload.name} at width {width}, {precision}",
        format_rate(workload.compute_rate(resized_time, sizes), precision, arguments.peak),
        f"width {workload.sizes[1]}, {workload.compute_rate(base_time):.0f} GFLOP/s",
        workload.compute_rate(resized_time, sizes) / workload.compute_rate(base_time),
        round(1 / 1.5, 2),
    )


def measure_peak_megabytes(point_count: int) -> float:
    return 1e-6 * measure_peak_memory(BURGERS.path, ["-train_points", str(point_count), "-train_steps", "2"])[0]


def compare_memory() -> bool:
    """One number for each point would add 16 MB, far more than the allowance for the allocator's variations."""
    small, large = measure_peak_megabytes(10_000), measure_peak_megabytes(2_000_000)
    return report_ratio(
        "peak memory, 2,000,000 points", f"{large:.1f} MB", f"10,000, {small:.1f} MB", small / large, 0.97
    )


def main() -> int:
    parser = create_network_parser(__doc__)
    parser.add_argument("--deepxde", type=Path, help="a Python environment with DeepXDE and PyTorch")
    parser.add_argument("--peak", type=float, help="of one core in double precision, in GFLOP/s")
    arguments = parser.parse_args()
    require_peers(arguments.peers / "pinn_jax.py")
    print_ratio_header()
    met = []
    for precision in arguments.precision:
        met += [compare_peer(workload, precision, "JAX", arguments) for workload in WORKLOADS]
        met += [
            compare_peer(workload, precision, "DeepXDE", arguments)
            for workload in (POISSON, BURGERS)
            if arguments.deepxde
        ]
        widths = [(BURGERS, 17), (POISSON, 50), (POISSON, 200)]
        met += [compare_width(workload, width, precision, arguments) for workload, width in widths]
        met += [
            compare_step_on_two_ranks(f"burgers on 2 ranks, {precision}", 1.8, BURGERS.path, "-precision", precision)
        ]
    return report_targets([*met, compare_memory()])


if __name__ == "__main__":
    sys.exit(main())
