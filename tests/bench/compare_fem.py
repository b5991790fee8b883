"""Time the finite element method beside FEniCSx, one core each, and print the ratios.

The peer is fem_dolfinx.py, which needs Debian's python3-dolfinx. Each side solves on one given mesh.
"""

import statistics
import sys
from pathlib import Path

import numpy as np
from harness import (
    ONE_CORE,
    create_parser,
    measure_median,
    print_ratio_header,
    report_ratio,
    report_targets,
    require_peers,
    run_peer,
)

from pdeml.runner import ROOT, solve_problem

REFERENCE_VALUE = 14.6045  # of trajectory2d at its start
TARGET = 2


def compare_poisson(script: Path) -> bool:
    problem = ROOT / "inputs/bench/fem-poisson3d.petsc"
    pdeml_time, error = measure_median("seconds", problem), solve_problem(problem).summary["errors"]["u"]
    runs = [run_peer(Path(sys.executable), script, "poisson3d", "--cells", "2", "--degree", "6") for _ in range(3)]
    peer_time, peer_error = statistics.median(result["seconds"] for result in runs), runs[0]["relative_l2"]
    cells = f"{pdeml_time:.3g} s, error {error:.3e}", f"FEniCSx, {peer_time:.3g} s, error {peer_error:.3e}"
    # Both solve in the same space, so their errors agree to about the accuracy with which they are integrated.
    return report_ratio("poisson3d", *cells, peer_time / pdeml_time, TARGET) and error <= 1.01 * peer_error


def compare_trajectory(script: Path) -> bool:
    start = {"x": np.array([-1.5]), "y": np.array([-1.5]), "t": np.array([0.0])}
    result = solve_problem(ROOT / "inputs/li2024/fem-trajectory2d.petsc", probe=start, launcher=ONE_CORE)
    pdeml_time, value = result.summary["seconds"], float(result.probed["Phi"][0])
    peer_run = run_peer(Path(sys.executable), script, "trajectory2d", "--cells", "148")
    cells = (
        f"{pdeml_time:.3g} s, value {value:.4f}",
        f"FEniCSx, {peer_run['seconds']:.3g} s, value {peer_run['value_at_start']:.4f}",
    )
    meets_target = report_ratio("trajectory2d", *cells, peer_run["seconds"] / pdeml_time, TARGET)
    return bool(meets_target and abs(value - REFERENCE_VALUE) <= abs(peer_run["value_at_start"] - REFERENCE_VALUE))


def main() -> int:
    tasks = {"poisson3d": compare_poisson, "trajectory2d": compare_trajectory}
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=tasks)
    arguments = parser.parse_args()
    script = arguments.peers / "fem_dolfinx.py"
    require_peers(script)
    print_ratio_header()
    met = [task(script) for name, task in tasks.items() if arguments.only in (None, name)]
    return report_targets(met)


if __name__ == "__main__":
    sys.exit(main())
