"""Time whole solves to a relative L2 error of 1e-6 beside NGSolve, Dedalus and NumPy, one core each.

Both sides are measured against the same reference values, in ../cases/speed relative to the peers' directory, which
also holds pdeml's inputs. A peer solves once, at a resolution tuned in advance, and reports CPU time. pdeml is given
only the tolerance, and its wall time includes its refinement and error estimate.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from harness import ONE_CORE, create_parser, ensure_environment, require_peers, run_peer

from pdeml.comparison import compute_relative_error
from pdeml.runner import RunError, solve_problem
from pdeml.tables import print_header, print_row, read_csv

TOLERANCE = 1e-6
MAX_SAMPLED_ERROR = 2 * TOLERANCE  # the reference has only 1500 points, so the sampled norm is approximate
AXES = {"x", "y", "z", "t"}
PEER_SCRIPTS = {"Dedalus": "spectral_dedalus.py", "NumPy": "spectral_numpy.py", "NGSolve": "fem_ngsolve.py"}
WORKLOAD_PEERS = {
    "kuramoto-sivashinsky": ["Dedalus", "NumPy"],
    "decaying-vortices": ["Dedalus", "NumPy"],
    "cahn-hilliard": ["Dedalus", "NumPy"],
    "cylinder": ["NGSolve"],
    "elastic-box": ["NGSolve"],
}
PEER_REPEAT_COUNT = 3


def ensure_interpreter(peer: str, environments: Path) -> Path:
    """Dedalus comes from conda-forge, because PyPI has only its source."""
    if peer != "Dedalus":
        return ensure_environment(environments / "ngsolve", ["ngsolve", "scipy"])
    prefix = environments.resolve() / "dedalus"
    if not (prefix / "bin/python").exists():
        try:
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "dedalus"], check=True)
        except FileNotFoundError:
            sys.exit(f"micromamba is not on PATH; install it, or create a conda environment with Dedalus in {prefix}")
    return prefix / "bin/python"


def compare_workload(name: str, arguments: argparse.Namespace) -> bool:
    """Print a row for each peer, and return whether pdeml reached the tolerance."""
    cases = arguments.peers.resolve().parent / "cases/speed"
    reference = read_csv(cases / f"{name}.csv")
    points = {column: values for column, values in reference.items() if column in AXES}
    fields = [column for column in reference if column not in AXES]
    options = ["-tolerance", f"{TOLERANCE:g}", "-walltime", f"{arguments.walltime:g}", "-output_grid", "2"]
    try:
        run = solve_problem(cases / f"{name}.petsc", options, points, ONE_CORE)
    except RunError as failure:
        print(failure, file=sys.stderr)
        print_row(name, "failed", "", "")
        return False
    error = compute_relative_error([run.probed[field] for field in fields], [reference[field] for field in fields])
    seconds = run.summary["seconds"]
    pdeml_cell = f"{seconds:.3g} s, error {error:.1e}" + (", unfinished" if run.status else "")
    for peer in WORKLOAD_PEERS[name]:
        python, script = ensure_interpreter(peer, arguments.environments), arguments.peers / PEER_SCRIPTS[peer]
        peer_runs = [run_peer(python, script, name) for _ in range(PEER_REPEAT_COUNT)]
        peer_seconds = statistics.median(result["seconds"] for result in peer_runs)
        peer_cell = f"{peer}, {peer_seconds:.3g} s, error {peer_runs[0]['error']:.1e}"
        # The time of a solve that missed the tolerance is only a lower bound.
        print_row(
            name, pdeml_cell, peer_cell, ("" if error <= MAX_SAMPLED_ERROR else "< ") + f"{peer_seconds / seconds:.2g}"
        )
    return run.status == 0 and error <= MAX_SAMPLED_ERROR


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=WORKLOAD_PEERS, nargs="+", default=list(WORKLOAD_PEERS))
    parser.add_argument("--walltime", type=float, default=120, help="seconds for each solve by pdeml")
    arguments = parser.parse_args()
    require_peers(*(arguments.peers / script for script in PEER_SCRIPTS.values()))
    print_header("Task", "pdeml", "Compared with", "Ratio")
    converged = [compare_workload(name, arguments) for name in arguments.only]
    print(f"pdeml reached the tolerance on {sum(converged)} of {len(converged)} workloads")
    return int(not all(converged))


if __name__ == "__main__":
    sys.exit(main())
