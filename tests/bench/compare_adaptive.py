"""Time splines to a tolerance beside a PINN's steps in JAX and pdeml's finite elements, and measure how they scale."""

import sys
from collections.abc import Sequence
from pathlib import Path

from harness import (
    ONE_CORE,
    TWO_RANKS,
    create_parser,
    ensure_jax,
    measure_median,
    measure_peak_memory,
    print_ratio_header,
    report_ratio,
    report_targets,
    require_peers,
    run_peer,
)

from pdeml.runner import ROOT, solve_problem

FEM_COMPARISONS = ["poisson2d", "poisson3d", "poisson-peak", "heat2d", "wave", "allen-cahn", "burgers", "taylor-green"]
SMALL_CELL_COUNT, LARGE_CELL_COUNT = 64, 140


def get_input_path(name: str) -> Path:
    return ROOT / f"inputs/{name}.petsc"


def compare_steps(name: str, peer_time: float) -> bool:
    options = ["-tolerance", "1e-9", "-output_grid", "2"]
    pdeml_time = measure_median("seconds", get_input_path(name), options)
    meets_target = report_ratio(
        f"{name} to 1e-9", f"{pdeml_time:.3g} s", f"100 Adam steps in JAX, {peer_time:.3g} s", peer_time / pdeml_time, 1
    )
    return meets_target and solve_problem(get_input_path(name), options).status == 0


def compare_elements(name: str) -> bool:
    """The elements get three times as long as the splines took, and at least ten seconds."""
    options = ["-tolerance", "1e-6", "-output_grid", "2"]
    spline_run = solve_problem(get_input_path(name), options, launcher=ONE_CORE)
    limit = ["-walltime", f"{max(10, 3 * spline_run.summary['seconds']):g}"]
    fem_run = solve_problem(get_input_path(name), [*options, "-method", "fem", *limit], launcher=ONE_CORE)
    seconds = [result.summary["seconds"] for result in (spline_run, fem_run)]
    elements = f"elements, {seconds[1]:.3g} s" + (" and unfinished" if fem_run.status else "")
    return (
        report_ratio(f"{name} to 1e-6", f"{seconds[0]:.3g} s", elements, seconds[1] / seconds[0], 1)
        and spline_run.status == 0
    )


def measure_solve(cells: int, launcher: Sequence[str]) -> tuple[float, float, int]:
    """Return the seconds, the peak bytes of the largest process, and the number of unknowns."""
    peak, summary = measure_peak_memory(
        get_input_path("bench/spline-variable3d"), ["-spline_cells", str(cells)], launcher
    )
    return summary["seconds"], peak, summary["unknowns"]


def compare_sizes() -> list[bool]:
    small, large, parallel = (
        measure_solve(SMALL_CELL_COUNT, ONE_CORE),
        measure_solve(LARGE_CELL_COUNT, ONE_CORE),
        measure_solve(LARGE_CELL_COUNT, TWO_RANKS),
    )
    times, memories = ([measurements[k] / measurements[2] for measurements in (small, large)] for k in (0, 1))
    min_ratio = round(1 / 1.5, 2)
    return [
        report_ratio(
            f"time per unknown, {LARGE_CELL_COUNT}³ cells",
            f"{1e6 * times[1]:.3g} µs",
            f"{SMALL_CELL_COUNT}³, {1e6 * times[0]:.3g} µs",
            times[0] / times[1],
            min_ratio,
        ),
        report_ratio(
            f"memory per unknown, {LARGE_CELL_COUNT}³ cells",
            f"{memories[1]:.0f} B",
            f"{SMALL_CELL_COUNT}³, {memories[0]:.0f} B",
            memories[0] / memories[1],
            min_ratio,
        ),
        report_ratio(f"memory, {LARGE_CELL_COUNT}³ cells", f"{1e-9 * large[1]:.2f} GB", "2 GB", 2e9 / large[1], 1),
        report_ratio(
            f"{LARGE_CELL_COUNT}³ cells on 2 ranks",
            f"{parallel[0]:.3g} s",
            f"1 rank, {large[0]:.3g} s",
            large[0] / parallel[0],
            1.7,
        ),
    ]


def main() -> int:
    arguments = create_parser(__doc__).parse_args()
    require_peers(arguments.peers / "pinn_jax.py")
    steps = run_peer(ensure_jax(arguments), arguments.peers / "pinn_jax.py", "burgers", "--precision", "double")
    print_ratio_header()
    met = [compare_steps(name, steps["ms_per_step"] / 10) for name in ("burgers", "allen-cahn")]
    met += [compare_elements(name) for name in FEM_COMPARISONS] + compare_sizes()
    return report_targets(met)


if __name__ == "__main__":
    sys.exit(main())
