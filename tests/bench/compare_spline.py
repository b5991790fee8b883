"""Time the spline method beside its peers, one core each, and print the ratios.

Every time is the median of several runs. The peers are spline_jax.py, and fem_dolfinx.py with Debian's python3-dolfinx.
"""

import statistics
import sys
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

CG_VECTORS = 5  # at least: the solution, the gradient, the direction, and the last solution and gradient


def get_input_path(name: str) -> Path:
    return ROOT / f"inputs/bench/spline-{name}.petsc"


def compare_gradient(name: str, python: Path, peers: Path) -> bool:
    pdeml_time = measure_median("ms_per_gradient", get_input_path(name))
    peer_time = run_peer(python, peers / "spline_jax.py", name)["ms_per_step"]
    return report_ratio(
        f"loss and gradient, {name}", f"{pdeml_time:.3g} ms", f"JAX, {peer_time:.4g} ms", peer_time / pdeml_time, 3
    )


def compare_solve(tolerance: float, cells: int, degree: int, target: float, peers: Path) -> bool:
    problem, options = ROOT / "inputs/poisson3d.petsc", ["-tolerance", f"{tolerance:g}"]
    error = solve_problem(problem, options).summary["errors"]["u"]
    pdeml_time = measure_median("seconds", problem, options)
    arguments = ["poisson3d", "--cells", str(cells), "--degree", str(degree)]
    runs = [run_peer(Path(sys.executable), peers / "fem_dolfinx.py", *arguments) for _ in range(3)]
    peer_time = statistics.median(result["seconds"] for result in runs)
    meets_target = report_ratio(
        f"poisson3d to {tolerance:g}",
        f"{pdeml_time:.3g} s, error {error:.0e}",
        f"FEniCSx, {peer_time:.3g} s, error {runs[0]['relative_l2']:.0e}",
        peer_time / pdeml_time,
        target,
    )
    return meets_target and error <= tolerance


def compare_ranks() -> bool:
    """The runs alternate, because the speed of a shared host drifts."""
    launchers = (ONE_CORE, TWO_RANKS)
    pairs = [
        [
            solve_problem(get_input_path("taylor-green"), launcher=launcher).summary["ms_per_gradient"]
            for launcher in launchers
        ]
        for _ in range(7)
    ]
    one, two = (statistics.median(times) for times in zip(*pairs, strict=True))
    return report_ratio("taylor-green on 2 ranks", f"{two:.3g} ms", f"1 rank, {one:.3g} ms", one / two, 1.7)


def check_memory() -> bool:
    peak_bytes, summary = measure_peak_memory(get_input_path("taylor-green"), ["-tao_type", "cg"])
    peak, unknowns = 1e-6 * peak_bytes, summary["unknowns"]
    vectors = CG_VECTORS * unknowns * 8e-6
    print(f"\nPeak memory of taylor-green: {peak:.0f} MB, or {peak - vectors:.0f} MB beyond the optimiser's vectors")
    return bool(peak - vectors < 200)


def main() -> int:
    arguments = create_parser(__doc__).parse_args()
    require_peers(arguments.peers / "spline_jax.py", arguments.peers / "fem_dolfinx.py")
    python = ensure_jax(arguments)
    print_ratio_header()
    met = [compare_gradient(name, python, arguments.peers) for name in ("poisson3d", "allen-cahn", "taylor-green")]
    met += [compare_solve(1e-6, 2, 6, 20, arguments.peers), compare_solve(1e-9, 4, 7, 100, arguments.peers)]
    met += [compare_ranks(), check_memory()]
    return report_targets(met)


if __name__ == "__main__":
    sys.exit(main())
