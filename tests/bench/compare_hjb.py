"""Time one Adam step of each control workload beside hjb_jax.py, one core each, and print the ratios."""

import argparse
import sys
from pathlib import Path

from harness import (
    compare_step_on_two_ranks,
    create_network_parser,
    create_peer_timer,
    create_timer,
    ensure_jax,
    print_ratio_header,
    report_ratio,
    report_targets,
    require_peers,
    time_interleaved,
)

from pdeml.runner import ROOT

TARGETS = {"trajectory2d": 2.5, "hjb100d": 1.3, "quadcopter": 1.4}


def get_input_path(name: str) -> Path:
    return ROOT / f"inputs/bench/hjb-{name}.petsc"


def compare_peer(name: str, precision: str, arguments: argparse.Namespace) -> bool:
    options = [name, "--precision", precision, "--repeats", "3"]
    jax = create_peer_timer(ensure_jax(arguments), arguments.peers / "hjb_jax.py", *options)
    pdeml_time, peer_time = time_interleaved(
        create_timer(get_input_path(name), "-precision", precision), jax, arguments.rounds
    )
    return report_ratio(
        f"{name}, {precision}",
        f"{pdeml_time:.3g} ms",
        f"JAX, {peer_time:.4g} ms",
        peer_time / pdeml_time,
        TARGETS[name],
    )


def compare_dimensions() -> bool:
    small = create_timer(get_input_path("hjb100d"))()
    large = create_timer(get_input_path("hjb100d"), "-state", "z[1..1000]", "-control", "u[1..1000]")()
    return report_ratio("1000 dimensions", f"{large:.3g} ms", f"10 x 100, {10 * small:.4g} ms", 10 * small / large, 1)


def main() -> int:
    arguments = create_network_parser(__doc__).parse_args()
    require_peers(arguments.peers / "hjb_jax.py")
    print_ratio_header()
    met = [compare_peer(name, precision, arguments) for precision in arguments.precision for name in TARGETS]
    return report_targets(
        [*met, compare_step_on_two_ranks("hjb100d on 2 ranks", 1.7, get_input_path("hjb100d")), compare_dimensions()]
    )


if __name__ == "__main__":
    sys.exit(main())
