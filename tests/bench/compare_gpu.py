"""Time one Adam step of each workload on a GPU beside pinn_jax.py and hjb_jax.py on the same, and print the ratios."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "postproc"))
from pdeml.runner import ROOT, solve_problem

TARGETS = {
    "pinn-poisson2d": 4,
    "pinn-burgers": 4,
    "pinn-allen-cahn": 2,
    "pinn-taylor-green": 2,
    "hjb-trajectory2d": 4,
    "hjb-hjb100d": 2,
    "hjb-quadcopter": 2,
}
STEPS = 500


def time_pdeml_step(name: str, precision: str) -> float:
    options = ["-device", "cuda", "-precision", precision, "-train_steps", str(STEPS)]
    return float(solve_problem(ROOT / f"inputs/bench/{name}.petsc", options).summary["ms_per_step"])


def time_jax_step(name: str, precision: str, python: Path, peers: Path) -> float:
    method, workload = name.split("-", 1)
    command = [str(python), str(peers / f"{method}_jax.py"), workload, "--precision", precision, "--repeats", "3"]
    # JAX would otherwise fall back on the CPU.
    printed = subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": "cuda"}, text=True)
    return float(json.loads(printed.splitlines()[-1])["ms_per_step"])


def compare_workload(name: str, precision: str, arguments: argparse.Namespace) -> bool:
    pdeml_ms = time_pdeml_step(name, precision)
    if not arguments.peers:
        print(f"| {name}, {precision} | {pdeml_ms:.3g} ms | not run | | {TARGETS[name]:g} |", flush=True)
        return True
    jax_ms = time_jax_step(name, precision, arguments.python, arguments.peers)
    print(
        f"| {name}, {precision} | {pdeml_ms:.3g} ms | {jax_ms:.3g} ms | {jax_ms / pdeml_ms:.2f} | {TARGETS[name]:g} |",
        flush=True,
    )
    return jax_ms / pdeml_ms >= TARGETS[name]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="the directory of the two scripts; without it pdeml is timed alone")
    parser.add_argument("--python", type=Path, default=Path(sys.executable), help="one that has JAX for CUDA")
    arguments = parser.parse_args()
    print("| Task | pdeml | JAX | Ratio | Target |\n|---|---|---|---|---|")
    met = [compare_workload(name, precision, arguments) for precision in ("single", "double") for name in TARGETS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
