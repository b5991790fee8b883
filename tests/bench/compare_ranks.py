"""Time one Levenberg-Marquardt step with 5,000 weights on one rank and on two, and print the ratio.

The Gram matrix of 20,000 residuals takes 5e11 operations, and its distributed factorisation 4e10.
"""

import sys

from harness import compare_step_on_two_ranks, create_parser, print_ratio_header, report_targets

from pdeml.runner import ROOT

# Three hidden layers of 48 have 4,897 weights.
OPTIONS = "-method pinn -net_layers 3 -net_width 48 -train_refine_steps 3 -pinn_estimate false"


def main() -> int:
    create_parser(__doc__, needs_peers=False).parse_args()
    print_ratio_header()
    problem = ROOT / "inputs/burgers.petsc"
    met = compare_step_on_two_ranks("Levenberg-Marquardt step, 2 ranks", 1.8, problem, *OPTIONS.split())
    return report_targets([met])


if __name__ == "__main__":
    sys.exit(main())
