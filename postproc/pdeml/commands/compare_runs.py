"""Measure finished runs against a reference, print a table, and draw where each differs from it.

pdeml evaluates the stored models, so the runs may have any methods, meshes and grids.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from pdeml.comparison import print_comparison_header, print_comparison_rows
from pdeml.figures import make_quantity_panel, save_panels
from pdeml.results import Result
from pdeml.runner import RunError, run_pdeml


def measure_difference(run: Path, reference: Path, output_prefix: Path) -> Result:
    sys.stderr.write(run_pdeml(["-load", run, "-reference", reference, "-output", output_prefix, "-quiet"]).stderr)
    return Result(output_prefix)


def compare_runs(arguments: argparse.Namespace, directory: Path) -> None:
    reference = Result(arguments.reference)
    field = arguments.show or reference.names()[0]
    panels = [make_quantity_panel(reference, field, f"{field} of {reference.path.stem}", arguments.time)]
    print_comparison_header()
    for index, run in enumerate(arguments.runs):
        result = measure_difference(run, reference.path, directory / str(index))
        print_comparison_rows(str(run), result.summary)
        if field in result.names("differences"):
            panels.append(
                make_quantity_panel(result, f"differences/{field}", run.stem, arguments.time, is_difference=True)
            )
    save_panels(panels, f"{field}, and each run's difference from it", arguments.output, arguments.dpi)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="the .h5 file that the others are measured against")
    parser.add_argument("runs", nargs="+", type=Path, help=".h5 files")
    parser.add_argument("-o", "--output", type=Path, default=Path("comparison.png"))
    parser.add_argument("--show", metavar="FIELD", help="by default the first")
    parser.add_argument("--time", type=float, help="by default the last, and all along a line")
    parser.add_argument("--dpi", type=int, default=120)
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as directory:
            compare_runs(arguments, Path(directory))
    except (OSError, RunError, ValueError) as error:
        sys.exit(f"compare_runs.py: {error}")
