"""Count each method's messages with -log_view, and print a model of its speed-up on up to 1024 ranks.

The model is  T(P) = the measured time of one rank's subproblem + reductions + messages,  with an assumed network.
"""

import argparse
import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness  # noqa: F401 (for the path)

from pdeml.runner import ROOT, read_summary, run_pdeml
from pdeml.tables import print_header, print_row

LATENCY, BANDWIDTH = 2e-6, 1e9  # in seconds, and in bytes a second for each rank of a full node
COUNTED_RANKS, MODELLED_RANKS = (8, 64), (8, 64, 256, 1024)


@dataclass(frozen=True)
class Workload:
    step: str
    problem: str  # in inputs
    options: str
    format_size: Callable[[float], str]  # the options for a number of points, paths or cells
    counted_size: int  # the size at which its messages are counted
    modelled_sizes: tuple[int, ...]
    event: str = "TaoSolve"
    steps_event: str = ""  # whose count is that of the steps, where the summary's is not
    get_reduction_bytes: Callable[[float], float] = lambda unknowns: 8 * unknowns  # of a step's one large reduction
    message_exponent: float = 0  # the power of the size with which the bytes of messages grow


@dataclass(frozen=True)
class Step:
    seconds: float
    messages: float  # that a rank sends, on average
    sent_bytes: float  # likewise
    reductions: float
    unknowns: int


def make_cube_formatter(option: str) -> Callable[[float], str]:
    return lambda cells: f"{option} {round(cells ** (1 / 3))}"


WORKLOADS = [
    Workload(
        "`spline`, conjugate gradients",
        "bench/spline-variable3d.petsc",
        "-spline_solver diagonal -spline_share 1 -tao_max_it 1 -ksp_max_it 4",
        make_cube_formatter("-spline_cells"),
        40**3,
        (40**3, 160**3),
        event="KSPSolve",
        steps_event="PCApply",
        get_reduction_bytes=lambda _: 0,
        message_exponent=1,
    ),
    Workload(
        "`fem`, GMRES with `-pc_type gamg`",
        "bench/fem-poisson3d.petsc",
        "-fem_degree 2 -fem_share 1 -pc_type gamg -ksp_rtol 1e-4 -snes_type ksponly -output_grid 2",
        make_cube_formatter("-fem_cells"),
        20**3,
        (20**3, 48**3),
        event="KSPSolve",
        steps_event="PCApply",
        get_reduction_bytes=lambda _: 0,
        message_exponent=2 / 3,
    ),
    Workload(
        "`pinn`, Adam",
        "bench/pinn-burgers.petsc",
        "-train_steps 20",
        lambda points: f"-train_points {points:.0f} -train_boundary_points 1 -train_initial_points 1",
        10240,
        (10240, 1024000),
    ),
    Workload(
        "`hjb`, Adam",
        "bench/hjb-hjb100d.petsc",
        "-train_steps 4",
        lambda paths: f"-hjb_paths {math.ceil(paths)}",
        64,
        (64, 4096),
    ),
]


def measure_step(workload: Workload, size: float, ranks: int) -> Step:
    options = [*workload.options.split(), *workload.format_size(size).split(), "-output", "result", "-log_view"]
    launcher = ["mpirun", "-n", str(ranks)]
    with tempfile.TemporaryDirectory() as directory:
        process = run_pdeml(["-opt", ROOT / "inputs" / workload.problem, *options], launcher, Path(directory))
        summary = read_summary(Path(directory, "result"))
    events = {columns[0]: columns[1:] for columns in map(str.split, process.stdout.splitlines()) if columns}
    steps = int(events[workload.steps_event][0]) if workload.steps_event else summary["iterations"]
    seconds, _, _, _, messages, length, reductions = (float(column) for column in events[workload.event][2:9])
    messages /= ranks * steps
    return Step(seconds / steps, messages, messages * length, reductions / steps, summary["unknowns"])


def extrapolate(values: Sequence[float], ranks: int) -> float:
    """Extrapolate by the power law in the number of ranks that fits the two values."""
    first, second = values
    return first and first * (second / first) ** math.log(ranks / COUNTED_RANKS[0], COUNTED_RANKS[1] / COUNTED_RANKS[0])


def model_communication_seconds(workload: Workload, steps: Sequence[Step], size: int, ranks: int) -> float:
    """A short reduction goes up and down a tree, and a large one transfers its bytes twice."""
    sent_bytes = (
        extrapolate([step.sent_bytes for step in steps], ranks)
        * (size / workload.counted_size) ** workload.message_exponent
    )
    hops = extrapolate([step.messages for step in steps], ranks) + 2 * math.log2(ranks) * steps[-1].reductions
    return float(hops * LATENCY + (sent_bytes + 2 * workload.get_reduction_bytes(steps[-1].unknowns)) / BANDWIDTH)


def print_counts(workload: Workload, steps: Sequence[Step]) -> None:
    messages = ", ".join(f"{step.messages:.0f}" for step in steps)
    sent_bytes = ", ".join(f"{step.sent_bytes / 1e3:.0f}" for step in steps)
    last, reduction_kilobytes = steps[-1], workload.get_reduction_bytes(steps[-1].unknowns) / 1e3
    print_row(
        workload.step,
        f"{last.unknowns:,}",
        messages,
        sent_bytes,
        f"{last.reductions:.1f}",
        f"{reduction_kilobytes:,.0f}",
    )


def print_model(workload: Workload, steps: Sequence[Step], size: int) -> None:
    """One rank's time for a size above the one that was counted is taken as eight times that of an eighth."""
    local_seconds = {ranks: measure_step(workload, size / ranks, 1).seconds for ranks in MODELLED_RANKS}
    serial_seconds = measure_step(workload, size, 1).seconds if size == workload.counted_size else 8 * local_seconds[8]
    speedups = [
        serial_seconds / (seconds + model_communication_seconds(workload, steps, size, ranks))
        for ranks, seconds in local_seconds.items()
    ]
    cells = [workload.step, f"`{workload.format_size(size).split(' -')[0]}`", f"{1e3 * serial_seconds:,.0f}"]
    print_row(*cells, *(f"{speedup:.0f}" for speedup in speedups))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    counts = [
        [measure_step(workload, workload.counted_size, ranks) for ranks in COUNTED_RANKS] for workload in WORKLOADS
    ]
    print_header("One step of", "Unknowns", "Messages", "kB sent", "Reductions", "kB in the largest")
    for workload, steps in zip(WORKLOADS, counts, strict=True):
        print_counts(workload, steps)
    print()
    print_header("One step of", "Size", "ms on one rank", *MODELLED_RANKS)
    for workload, steps in zip(WORKLOADS, counts, strict=True):
        for size in workload.modelled_sizes:
            print_model(workload, steps, size)


if __name__ == "__main__":
    main()
