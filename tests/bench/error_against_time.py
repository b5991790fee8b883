"""Plot error against time for splines, PINNs and finite elements on the six problems of Li (2024).

The error is the relative L2 error of the worst field: against -exact where the input has one, and else against a
spline solution to a much tighter tolerance than any run's. A method's series ends with its first unfinished run.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness  # noqa: F401 (for the path)
import matplotlib.pyplot as plt

from pdeml.runner import ROOT, run_pdeml, solve_problem

# The tolerance of each reference. The data of schrodinger have a corner, which limits the accuracy of every method.
REFERENCE_TOLERANCES = {
    "poisson2d": None,
    "poisson3d": None,
    "schrodinger": 2e-5,
    "allen-cahn": 1e-11,
    "taylor-green": None,
    "burgers": 1e-10,
}
TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-6, 1e-8]
LABELS = {"spline": "splines", "fem": "finite elements", "pinn": "PINN"}


def measure_series(name: str, method: str, reference: list[str], seconds: float) -> Iterator[tuple[float, float]]:
    min_tolerance = 4 * (REFERENCE_TOLERANCES[name] or 0)
    by_tolerance = [["-tolerance", f"{e:g}", "-walltime", f"{seconds:g}"] for e in TOLERANCES if e > min_tolerance]
    by_time = [["-walltime", f"{fraction * seconds:g}"] for fraction in (0.1, 0.3, 1)]
    for options in by_time if method == "pinn" else by_tolerance:
        result = solve_problem(
            ROOT / f"inputs/{name}.petsc", ["-method", method, "-output_grid", "2", *options, *reference]
        )
        summary = result.summary
        errors = (
            [e["relative_l2"] for e in summary["reference"]["errors"].values()]
            if reference
            else summary["errors"].values()
        )
        print(name, method, *options, f"{summary['seconds']:.3g} s, error {max(errors):.1e}", flush=True)
        yield summary["seconds"], max(errors)
        if result.status and method != "pinn":
            return


def make_reference(name: str, directory: Path) -> list[str]:
    if REFERENCE_TOLERANCES[name] is None:
        return []
    options = [
        "-tolerance",
        f"{REFERENCE_TOLERANCES[name]:g}",
        "-output",
        str(directory / name),
        "-output_grid",
        "2",
        "-quiet",
    ]
    if run_pdeml(["-opt", ROOT / f"inputs/{name}.petsc", *options]).returncode:
        raise RuntimeError(f"the reference for {name} missed its tolerance of {REFERENCE_TOLERANCES[name]:g}")
    return ["-reference", f"{directory / name}.h5"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for any one run")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/figures/error-against-time.png")
    arguments = parser.parse_args()
    figure, panels = plt.subplots(2, 3, figsize=(10, 6), sharex=True, layout="constrained")
    with tempfile.TemporaryDirectory() as directory:
        for name, panel in zip(REFERENCE_TOLERANCES, panels.flat, strict=True):
            reference = make_reference(name, Path(directory))
            for method, label in LABELS.items():
                seconds, errors = zip(*measure_series(name, method, reference, arguments.seconds), strict=True)
                panel.loglog(seconds, errors, "o-", label=label)
            panel.set_title(name)
            panel.grid(alpha=0.3)
    panels[0, 0].legend()
    figure.supxlabel("seconds on one core")
    figure.supylabel("relative L2 error")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output, dpi=90)


if __name__ == "__main__":
    main()
