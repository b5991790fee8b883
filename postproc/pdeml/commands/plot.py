"""Plot a result: its fields with their errors and residuals, or its policy and trajectories, and its convergence."""

import argparse
import sys
from pathlib import Path

from pdeml.figures import format_caption, list_panels, save_panels
from pdeml.results import Result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", help="PREFIX.h5, or PREFIX")
    parser.add_argument("-o", "--output", type=Path, help="a .png, .pdf or .svg; by default PREFIX.png")
    parser.add_argument("--show", nargs="+", default=[], metavar="NAME", help="fields, reports or controls")
    parser.add_argument("--time", type=float, help="by default the last, the first for a policy, and all along a line")
    parser.add_argument("--dpi", type=int, default=120)
    arguments = parser.parse_args()
    try:
        result = Result(arguments.result)
        output = arguments.output or result.path.with_suffix(".png")
        save_panels(list_panels(result, arguments.show, arguments.time), format_caption(result), output, arguments.dpi)
    except (OSError, ValueError) as error:
        sys.exit(f"plot.py: {error}")
    print(output)
