"""Reproduce tables 4.1 to 4.4 of Li (2024), and the data of its figures 4.5 to 4.7, from the inputs of inputs/li2024.

The results and the figures' CSV files are written to --output-directory. --share runs that fraction of each recipe's
steps, with the schedule shortened to match.
"""

import argparse
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from pdeml.comparison import compute_relative_error
from pdeml.runner import ROOT, RunError, read_summary, run_pdeml
from pdeml.tables import Array, print_header, print_row, write_csv


@dataclass(frozen=True)
class Study:
    output_directory: Path
    launcher: list[str]
    step_fraction: float
    seed_count: int

    def run_program(self, name: str, *options: str) -> Path:
        prefix = self.output_directory / name
        run_pdeml(["-output", prefix, "-quiet", *options], self.launcher)
        return prefix

    def train_model(self, recipe: str, name: str, *options: str, steps: int | None = None) -> Path:
        """`steps` overrides the recipe's -train_steps."""
        path = ROOT / f"inputs/li2024/hjb-{recipe}.petsc"
        counts = {
            key: int(n) for key, n in re.findall(r"(-train_steps|-train_decay_interval) +(\d+)", path.read_text())
        }
        counts["-train_steps"] = steps or counts["-train_steps"]
        scaled = [
            argument
            for key, count in counts.items()
            for argument in (key, str(max(1, round(count * self.step_fraction))))
        ]
        return self.run_program(name, "-opt", str(path), "-output_grid", "2", *scaled, *options)

    def evaluate_phi(self, prefix: Path, axes: list[str], points: Array) -> Array:
        """Return Phi at points[..., axis]."""
        table = self.output_directory / "points.csv"
        write_csv(table, dict(zip(axes, np.moveaxis(points, -1, 0), strict=True)))
        probed = self.run_program("probed", "-load", f"{prefix}.h5", "-probe", str(table))
        values = np.loadtxt(f"{probed}.csv", delimiter=",", skiprows=1, usecols=len(axes))
        return values.reshape(points.shape[:-1])

    def save_columns(self, name: str, **columns: Array) -> None:
        path = self.output_directory / f"{name}.csv"
        write_csv(path, columns)
        print(f"Wrote {path}", file=sys.stderr)


def read_paths(prefix: Path) -> Array:
    """Return points[path, step, axis], with time last."""
    with h5py.File(f"{prefix}.h5") as result:
        return np.array(result["paths/points"])


def format_cost(prefix: Path) -> str:
    values = read_summary(prefix)
    if values["objective"] is None:
        return "paths diverge"
    return f"{values['objective']:.5g} ± {values['objective_stderr']:.2g}"


def reproduce_trajectory(study: Study) -> None:
    """The reference is pdeml's automatic recipe, whose error is far below those of the table."""
    problem, axes = str(ROOT / "inputs/trajectory2d.petsc"), ["x", "y", "t"]
    reference = study.run_program("reference", "-opt", problem, "-train_steps", "12000", "-output_grid", "2")
    prefixes = [
        study.train_model("trajectory2d", f"trajectory2d-{seed}", "-seed", str(seed), "-output_paths", "256")
        for seed in range(study.seed_count)
    ]
    published = {
        0.0: ("0.31 ± 0.17", "0.02 ± 0.01"),
        0.5: ("0.47 ± 0.44", "0.06 ± 0.06"),
        0.9: ("0.17 ± 0.18", "0.15 ± 0.17"),
    }
    points = np.concatenate([read_paths(prefix)[:, [0, 100, 180]] for prefix in prefixes])
    points = points[(np.abs(points) <= 3).all(axis=(1, 2))]
    expected = study.evaluate_phi(reference, axes, points)
    errors = np.abs([study.evaluate_phi(prefix, axes, points) - expected for prefix in prefixes])
    for i, (time, values) in enumerate(published.items()):
        for kind, error, published_value in zip(
            ("absolute", "relative"), (errors, errors / np.abs(expected)), values, strict=True
        ):
            print_row(
                "4.1",
                f"{kind} error at s = {time:g}",
                published_value,
                f"{error[..., i].mean():.2f} ± {error[..., i].std():.2f}",
            )
    print_row("4.2", "Φ at the start, reference", "14.67", f"{read_summary(reference)['value_at_start']:.2f}")
    print_row("4.2", "Φ at the start, network", "14.48", f"{read_summary(prefixes[0])['value_at_start']:.2f}")
    print_row("4.2", "J, reference", "14.68", format_cost(reference))
    print_row("4.2", "J, network", "15.33", format_cost(prefixes[0]))


def compute_cole_hopf(points: Array) -> Array:
    """Equation (4.17). |z + √(2τ) W|² depends on W only through one normal and one chi-squared number."""
    random, count = np.random.default_rng(0), 200000
    radial, transverse = random.standard_normal(count), random.chisquare(points.shape[-1] - 2, count)
    radii, deviations = np.linalg.norm(points[..., :-1], axis=-1), np.sqrt(2 * (1 - points[..., -1]))
    means = [
        np.mean(2 / (1 + (radius + deviation * radial) ** 2 + deviation**2 * transverse))
        for radius, deviation in zip(radii.ravel(), deviations.ravel(), strict=True)
    ]
    return np.array(-np.log(means)).reshape(radii.shape)


def evaluate_along_paths(study: Study, prefix: Path, figure_name: str) -> tuple[Array, Array]:
    points = read_paths(prefix)[:10, ::4]
    actual, expected = (
        study.evaluate_phi(prefix, [*(f"z{i}" for i in range(1, 101)), "t"], points),
        compute_cole_hopf(points),
    )
    study.save_columns(
        f"{figure_name}-{prefix.name}",
        path=np.indices(expected.shape)[0],
        t=points[..., -1],
        Phi=actual,
        exact=expected,
    )
    return actual, expected


def reproduce_benchmark(study: Study) -> None:
    published = {
        ("hjb100d-fbsnn", 20000): "0.54%, 0.12%",
        ("hjb100d-fbsnn", 50000): "0.39%, 0.045%",
        ("hjb100d", 20000): "0.48%, 0.0083%",
        ("hjb100d", 50000): "0.39%, 0.012%",
    }
    for (recipe, steps), published_value in published.items():
        prefix = study.train_model(recipe, f"{recipe}-{steps}", "-hjb_judge_paths", "256", steps=steps)
        actual, expected = evaluate_along_paths(study, prefix, "figure4.5")
        errors = compute_relative_error(actual, expected), abs(actual[0, 0] / expected[0, 0] - 1)
        print_row(
            "4.3",
            f"RE and RE₀, {recipe}, {read_summary(prefix)['iterations']} steps",
            published_value,
            f"{errors[0]:.2%}, {errors[1]:.3%}",
        )


def reproduce_spread(study: Study) -> None:
    actual, expected = evaluate_along_paths(
        study, study.train_model("hjb100d-spread", "spread", "-hjb_judge_paths", "256"), "figure4.6"
    )
    print_row(
        "Figure 4.6", "largest mean relative error", "1.5%", f"{np.abs(actual / expected - 1).mean(axis=0).max():.2%}"
    )


def reproduce_shifted(study: Study) -> None:
    """Each point is a separate run: the history has the cost of the training paths, which may be random walks."""
    for recipe in ("hjb100d-shifted", "hjb100d-shifted-fbsnn"):
        prefixes = [
            study.train_model(recipe, f"{recipe}-{steps}", "-hjb_judge_paths", "64", steps=steps)
            for steps in (125, 250, 500, 1000, 2000)
        ]
        steps, costs = (
            np.array([read_summary(prefix)[key] for prefix in prefixes], float) for key in ("iterations", "objective")
        )
        study.save_columns(f"figure4.7-{recipe}", step=steps, cost=costs)
        print_row("Figure 4.7", f"J, {recipe}, {steps[-1]:.0f} steps", "a plot", format_cost(prefixes[-1]))


def reproduce_quadcopter(study: Study) -> None:
    deterministic = study.train_model("quadcopter-deterministic", "quadcopter-deterministic")
    noisy = study.run_program(
        "quadcopter-noisy", "-load", f"{deterministic}.h5", "-hjb_judge_noise", "0.2", "-output_grid", "2"
    )
    print_row("4.4", "J of the deterministic model, σ = 0", "2180", format_cost(deterministic))
    print_row("4.4", "J of the deterministic model, σ = 0.2", "9330", format_cost(noisy))
    print_row(
        "4.4", "J of the stochastic model, σ = 0.2", "3340", format_cost(study.train_model("quadcopter", "quadcopter"))
    )


PARTS: dict[str, Callable[[Study], None]] = {
    "trajectory": reproduce_trajectory,
    "benchmark": reproduce_benchmark,
    "spread": reproduce_spread,
    "shifted": reproduce_shifted,
    "quadcopter": reproduce_quadcopter,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--output-directory", "--folder", type=Path, default=ROOT / "outputs/li2024")
    parser.add_argument("--launcher", type=shlex.split, default=[], help='such as "mpirun -n 2"')
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=10, help="of table 4.1")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    study = Study(arguments.output_directory.resolve(), arguments.launcher, arguments.share, arguments.seeds)
    print_header("Table", "Measure", "Published", "pdeml")
    try:
        for part in arguments.parts or PARTS:
            PARTS[part](study)
    except RunError as error:
        sys.exit(str(error))
