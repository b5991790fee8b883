"""Run one input over several network architectures and seeds, and print a table of means and standard deviations.

An architecture is WIDTHxLAYERS, such as 20x3, or a list of widths, such as 40,20,10. Options after -- go to pdeml.
The error is pdeml's own against -exact, for the worst field, or else the relative L2 distance to a --reference table.
"""

import argparse
import re
import shlex
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from pdeml.comparison import compute_relative_error
from pdeml.runner import Run, RunError, solve_problem
from pdeml.tables import Columns, print_header, print_row, read_csv


def parse_widths(text: str) -> list[int]:
    if match := re.fullmatch(r"(\d+)x(\d+)", text):
        return [int(match[1])] * int(match[2])
    return [int(width) for width in text.split(",")]


def get_error(result: Run, expected: Columns) -> float:
    if expected:
        return compute_relative_error([result.probed[name] for name in expected], list(expected.values()))
    if not result.summary.get("errors"):
        sys.exit("the input has no -exact, so name a table of reference values with --reference")
    return float(max(result.summary["errors"].values()))


def format_statistics(values: Sequence[float], number_format: str) -> str:
    """Format the mean, with the sample standard deviation if there are several values."""
    mean = f"{statistics.mean(values):{number_format}}"
    return f"{mean} ± {statistics.stdev(values):{number_format}}" if len(values) > 1 else mean


def print_architecture_row(widths: Sequence[int], results: Sequence[Run], expected: Columns) -> None:
    errors = [get_error(result, expected) for result in results]
    cells = [
        "-".join(map(str, widths)),
        str(results[0].summary["unknowns"]),
        format_statistics(errors, ".1e"),
        f"{min(errors):.1e}",
        format_statistics([result.summary["seconds"] for result in results], ".1f"),
        f"{sum(result.status == 0 for result in results)} of {len(results)}",
    ]
    print_row(*cells)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("architectures", type=parse_widths, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--reference", type=Path, help="a CSV file with a column for each axis and each of --fields")
    parser.add_argument("--fields", nargs="+", default=["u"])
    parser.add_argument("--launcher", type=shlex.split, default=[], help='such as "mpirun -n 2"')
    return parser.parse_args(argv)


def run_sweep(argv: Sequence[str]) -> None:
    split = argv.index("--") if "--" in argv else len(argv)
    arguments, options = parse_arguments(argv[:split]), ["-method", "pinn", *argv[split + 1 :]]
    table = read_csv(arguments.reference) if arguments.reference else {}
    expected = {name: table[name] for name in arguments.fields} if table else {}
    probe = {name: values for name, values in table.items() if name not in expected} or None
    print_header("Hidden layers", "Weights", "Error", "Min. error", "Seconds", "Converged")
    for widths in arguments.architectures:
        network = [*options, "-net_layers", str(len(widths)), "-net_width", ",".join(map(str, widths))]
        results = [
            solve_problem(arguments.input.resolve(), [*network, "-seed", str(seed)], probe, arguments.launcher)
            for seed in arguments.seeds
        ]
        print_architecture_row(widths, results, expected)


def main() -> None:
    try:
        run_sweep(sys.argv[1:])
    except RunError as error:
        sys.exit(str(error))
