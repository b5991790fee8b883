"""Solve one input with several sets of options, and print a table of the errors, times and unknowns.

The errors are measured against a finite element solution that is computed first, or against an earlier result.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

from pdeml.comparison import format_error, print_comparison_header, print_comparison_rows
from pdeml.runner import RunError, read_summary, run_pdeml, solve_problem

METHODS = ["spline", "pinn", "hjb", "fem"]


def accepts_problem(method: str, problem: Path) -> bool:
    try:
        run_pdeml(["-opt", problem, "-check", "-method", method])
    except RunError:
        return False
    return True


def compare_methods(arguments: argparse.Namespace, directory: Path) -> None:
    problem, walltime = arguments.input.resolve(), ["-walltime", arguments.walltime]
    launcher = ["mpirun", "-n", str(arguments.ranks)] if arguments.ranks > 1 else []
    reference = arguments.reference.resolve() if arguments.reference else directory / "reference.h5"
    if not arguments.reference:
        options = ["-method", "fem", "-quiet", *walltime, *shlex.split(arguments.reference_options)]
        sys.stderr.write(run_pdeml(["-opt", problem, "-output", directory / "reference", *options], launcher).stderr)
        summary = read_summary(directory / "reference")
        print(f"Reference: {summary['model']}; estimated error {format_error(summary['error_estimate'])}\n")
    print_comparison_header()
    for label in arguments.runs or [f"-method {method}" for method in METHODS if accepts_problem(method, problem)]:
        options = [*walltime, *shlex.split(label), "-reference", str(reference)]
        print_comparison_rows(label, solve_problem(problem, options, launcher=launcher).summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("runs", nargs="*", help="the options of each run, quoted; default: every applicable method")
    parser.add_argument("--reference", type=Path, help="an earlier result")
    parser.add_argument("--reference-options", default="-tolerance 1e-7", help="options of the computed reference")
    parser.add_argument("--walltime", default="60", help="seconds for each run, and for the reference")
    parser.add_argument("--ranks", type=int, default=1)
    try:
        with tempfile.TemporaryDirectory() as directory:
            compare_methods(parser.parse_args(), Path(directory))
    except RunError as error:
        sys.exit(str(error))
