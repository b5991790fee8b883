"""Control problems through the program, against Riccati equations and other closed forms."""

import json
import signal
from math import erf, exp, log, pi, sqrt

import h5py
import numpy as np
import pytest
from conftest import read_with_paraview

SMALL_OUTPUT = "-hjb_judge_paths 512 -output_grid 3 -output_times 2 "
# Phi = x^2/(2 - t) + s^2 log(2 - t).
REGULATOR = """
-time "t = 0..1"
-state x
-control a
-let "s = 0.5"
-dynamics "x_t = a"
-noise s
-running_cost "a^2"
-terminal_cost "x^2"
-start 1
-start_variance 0.25
-exact "Phi = x^2/(2 - t) + s^2*log(2 - t)"
"""
OPTIMAL_COST = 0.5 + 0.25 * log(2)
CLASSIC = "-train_recipe classic -net_width 8 -net_quadratic_rank 2 -hjb_weights 1,1,1,1,1 -hjb_time_steps 10 "


def format_array(matrix):
    return json.dumps(np.asarray(matrix).tolist())


def make_lq_problem(a, b, noise, final, start):
    """dz = (a z + b u) dt + noise dW, with the cost |z|^2 + |u|^2 and then final |z|^2."""
    rates = ", ".join(
        f"z_t[{i + 1}] = dot({format_array(a[i])}, z) + dot({format_array(b[i])}, u)" for i in range(len(a))
    )
    return (
        f'-time "t = 0..1"\n-state "z[1..{len(a)}]"\n-control "u[1..{b.shape[1]}]"\n-dynamics "{rates}"\n'
        f'-noise "{format_array(noise)}"\n-running_cost "dot(z, z) + dot(u, u)"\n-terminal_cost "{final}*dot(z, z)"\n'
        f'-start "{format_array(start)}"\n-start_variance 0.1\n'
    )


def solve_riccati(a, b, noise, final, duration, steps=2000):
    """Return P and c of Phi = z'Pz + c at `duration` before the final time, by the midpoint rule."""
    p, c, step = final * np.eye(len(a)), 0.0, duration / steps

    def compute_derivative(p):
        return a.T @ p + p @ a - p @ b @ b.T @ p + np.eye(len(a))

    for _ in range(steps):
        midpoint = p + step / 2 * compute_derivative(p)
        p, c = p + step * compute_derivative(midpoint), c + step * np.trace(noise.T @ midpoint @ noise)
    return p, c


@pytest.mark.parametrize(("states", "controls", "noise_count"), [(1, 1, 1), (4, 2, 3), (30, 10, 2)])
def test_linear_quadratic_problems_match_riccati(pdeml, states, controls, noise_count):
    random = np.random.default_rng(states)
    a, b, noise = (random.normal(size=(states, n)).round(2) / sqrt(states) for n in (states, controls, noise_count))
    points = random.normal(size=(5, states))
    probe = {f"z{i + 1}": points[:, i] for i in range(states)} | {"t": [0.3] * 5}
    result = pdeml(make_lq_problem(a, b, noise, 3, points[0]), SMALL_OUTPUT, probe=probe)
    p, c = solve_riccati(a, b, noise, 3, 0.7)
    np.testing.assert_allclose(result.probed["Phi"], np.sum(points @ p * points, axis=1) + c, rtol=1e-4)
    np.testing.assert_allclose(result.probed["u1"], -(points @ p @ b)[:, 0], atol=1e-3)
    assert result.summary["objective"] == pytest.approx(result.summary["value_at_start"], rel=0.02)


def test_the_classic_recipe_learns_a_regulator(pdeml):
    summary = pdeml(
        REGULATOR, SMALL_OUTPUT + CLASSIC + "-train_steps 1500 -train_rate 0.02 -train_schedule linear"
    ).summary
    assert summary["errors"]["Phi"] < 0.05
    assert summary["objective"] == pytest.approx(OPTIMAL_COST, rel=0.01)
    assert summary["cole_hopf"] == pytest.approx(OPTIMAL_COST, abs=4 * summary["cole_hopf_stderr"])


def test_the_default_learns_a_cost_that_is_not_quadratic(pdeml):
    """Cole-Hopf transform: Phi = -log E[exp(-G(x + sqrt(2) W))], and exp(-G) = 2 + cos(2x)."""
    options = ["-dynamics", "x_t = 2*a", "-let", "s = sqrt(2)", "-terminal_cost", "-log(2 + cos(2*x))"]
    options += ["-exact", "Phi = -log(2 + cos(2*x)*exp(4*(t - 1)))", "-train_steps", "1200", *SMALL_OUTPUT.split()]
    summary = pdeml(REGULATOR, options).summary
    assert summary["errors"]["Phi"] < summary["error_estimate"] < 0.05
    assert summary["value_at_start"] == pytest.approx(-log(2 + np.cos(2) * exp(-4)), rel=0.01)


def test_noise_smooths_a_nonsmooth_terminal_cost(pdeml):
    """With the control held at zero, Phi = E|x + s W|, which is far from |x| although that has no residual."""
    options = SMALL_OUTPUT + "-bounds a=0..0 -terminal_cost 'abs(x)' -exact Phi=1 -start 0.1 -train_steps 1200"
    expected = 0.5 * sqrt(2 / pi) * exp(-0.02) + 0.1 * erf(0.2 / sqrt(2))
    assert pdeml(REGULATOR, options).summary["value_at_start"] == pytest.approx(expected, rel=0.02)


def test_a_bound_holds_without_noise(pdeml):
    """The free optimum is a = -1/2, so the control stays at its bound."""
    options = SMALL_OUTPUT + "-let s=0 -start_variance 0 -bounds a=-0.2..1"
    result = pdeml(REGULATOR, options, probe={"x": [1], "t": [0]})
    assert result.probed["a"][0] == -0.2
    assert result.summary["objective"] == pytest.approx(0.68)
    assert result.summary["value_at_start"] == pytest.approx(0.68, rel=1e-3)


def test_a_global_minimum_far_from_the_start_is_found(pdeml):
    """The reference is the Cole-Hopf integral. The local minimum near the start costs 1.1, with as small a residual."""
    options = [
        "-running_cost",
        "a^2/2",
        "-let",
        "s = 0.3",
        "-start",
        "0.3",
        "-start_variance",
        "0",
        "-exact",
        "Phi = 1",
    ]
    options += ["-time", "t = 0..2", "-terminal_cost", "2 - exp(-4*(x - 0.5)^2) - 4*exp(-4*(x + 2)^2)"]
    summary = pdeml(REGULATOR, [*options, "-train_steps", "60", "-hjb_paths", "16", *SMALL_OUTPUT.split()]).summary
    x = np.linspace(-5, 5, 10001)
    exponent = 2 - np.exp(-4 * (x - 0.5) ** 2) - 4 * np.exp(-4 * (x + 2) ** 2) + (x - 0.3) ** 2 / 4
    expected = -0.09 * log(np.exp(-exponent / 0.09).sum() * 1e-3 / sqrt(2 * pi * 0.18))
    assert summary["value_at_start"] == pytest.approx(expected, abs=0.01)
    assert summary["objective"] == pytest.approx(expected, abs=0.03)


def test_a_trajectory_leaves_a_stationary_maximum(pdeml):
    """x^2 + 3 (x^2 - 1)^2 has its minimum at x^2 = 5/6, and the path that stays at 0 is stationary too."""
    options = (
        SMALL_OUTPUT + "-let s=0 -start 0 -start_variance 0 -terminal_cost 3*(x^2-1)^2 -train_steps 20 -hjb_paths 16"
    )
    assert pdeml(REGULATOR, options).summary["objective"] == pytest.approx(11 / 12, rel=2e-3)


def test_ddp_is_not_used_when_starts_straddle_an_obstacle(pdeml, inputs):
    summary = pdeml(inputs / "trajectory2d.petsc", SMALL_OUTPUT + "-train_steps 1", status=3).summary
    assert "terminal cost" in summary["model"]


def test_pendulum_swing_up_matches_finite_elements(pdeml, inputs):
    angles = np.array([-3, -1.5, 0.5, 2.5])
    probe = {"angle": angles, "speed": [0.5, 1, -0.5, 0], "t": [0, 1, 2, 0]}
    problem, options = inputs / "real/pendulum.petsc", SMALL_OUTPUT + "-output_paths 200 "
    elements = pdeml(problem, options + "-method fem -tolerance 1e-2", probe=probe, output="fem")
    network = pdeml(problem, options + "-train_steps 4000", probe=probe)
    np.testing.assert_allclose(network.probed["Phi"], elements.probed["Phi"], rtol=0.03, atol=0.03)
    assert network.summary["objective"] == pytest.approx(elements.summary["objective"], rel=0.02)
    assert np.abs(network.probed["torque"]).max() == 0.7
    with h5py.File(network.path("h5")) as file:
        starts = file["paths/points"][:, 0, :2]
    np.testing.assert_array_less(np.abs(starts).max(axis=0), [pi, 1])
    np.testing.assert_allclose(starts.std(axis=0), np.array([pi, 1]) / sqrt(3), rtol=0.1)


@pytest.mark.parametrize("recipe", [CLASSIC, ""])
def test_the_value_function_is_periodic_in_a_periodic_state(pdeml, inputs, recipe):
    probe = {"angle": [-pi, pi, 0], "speed": [0.5] * 3, "t": [1] * 3}
    options = SMALL_OUTPUT + recipe + "-train_steps 20"
    left, right, midpoint = pdeml(inputs / "real/pendulum.petsc", options, probe=probe, status=3).probed["Phi"]
    assert left == pytest.approx(right, rel=1e-9)
    assert left != pytest.approx(midpoint, rel=1e-3)


def test_ten_agents_swap_positions_without_collision(pdeml, inputs):
    """On straight lines all would meet in the middle."""
    result = pdeml(inputs / "language/swarm.petsc", SMALL_OUTPUT + "-train_steps 10 -hjb_paths 16 -hjb_judge_paths 64")
    with h5py.File(result.path("h5")) as file:
        points = file["paths/points"][:]
    positions = points[..., :10] + 1j * points[..., 10:20]
    assert np.abs(positions[:, -1] + 2 * np.exp(1j * (2 * pi * np.arange(1, 11) / 10 + 0.1))).max() < 0.2
    first, second = np.triu_indices(10, 1)
    assert np.abs(positions[..., first] - positions[..., second]).min() > 0.3
    assert result.summary["objective"] == pytest.approx(result.summary["value_at_start"], rel=0.01)


def test_a_signal_leaves_a_result_that_loads(pdeml):
    (pdeml.directory / "input.petsc").write_text(REGULATOR)
    with pdeml.start(
        f"-opt input.petsc -output result {SMALL_OUTPUT}{CLASSIC} -train_steps 100000000".split()
    ) as process:
        try:
            next(line for line in process.stdout if "step" in line)
            process.send_signal(signal.SIGUSR1)
            assert "a signal" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 3
    assert pdeml(None, SMALL_OUTPUT + "-load result.h5", output="loaded", status=None).summary["objective"] < 2


@pytest.mark.parametrize("recipe", [CLASSIC, "-terminal_cost 'cos(3*x)' ", "-running_cost 'a^2 + x^4/100' "])
def test_one_and_three_ranks_have_the_same_loss(pdeml, recipe):
    options = SMALL_OUTPUT + recipe + "-precision double -train_steps 4 -hjb_paths 20"
    one, three = (pdeml(REGULATOR, options, ranks=ranks, status=None).summary for ranks in (1, 3))
    for key in ("loss", "objective", "error_estimate"):
        assert three[key] == pytest.approx(one[key], rel=1e-7)


@pytest.mark.parametrize("recipe", [CLASSIC, "-terminal_cost 'cos(3*x)' ", ""])
def test_a_loaded_model_is_the_one_that_was_trained(pdeml, recipe):
    probe = {"x": [0.3, -1, 2], "t": [0.9, 0, 0.9]}
    trained = pdeml(REGULATOR, SMALL_OUTPUT + recipe + "-train_steps 30", probe=probe, status=None)
    loaded = pdeml(None, SMALL_OUTPUT + "-load result.h5", probe=probe, output="loaded")
    assert loaded.path("csv").read_text() == trained.path("csv").read_text()
    assert loaded.summary["objective"] == trained.summary["objective"]


def test_a_deterministic_policy_is_evaluated_under_noise(pdeml):
    """The feedback of a regulator does not depend on its noise."""
    assert pdeml(REGULATOR, SMALL_OUTPUT + "-let s=0").summary["objective"] == pytest.approx(0.5)
    noisy = pdeml(None, SMALL_OUTPUT + "-load result.h5 -hjb_judge_noise 0.5 -hjb_judge_steps 400", output="noisy")
    assert noisy.summary["objective"] == pytest.approx(OPTIMAL_COST, abs=2e-3)


def test_a_spline_gives_a_policy_too(pdeml):
    options = SMALL_OUTPUT + "-method spline -domain x=-3..3 -boundary 'all: Phi_x = 2*x/(2 - t)'"
    summary = pdeml(REGULATOR, options).summary
    assert summary["errors"]["Phi"] < 1e-5
    assert summary["objective"] == pytest.approx(OPTIMAL_COST, abs=3e-3)


def test_trajectories_are_written_for_paraview_and_as_a_histogram(pdeml):
    result = pdeml(REGULATOR, SMALL_OUTPUT + "-output_paths 3")
    with h5py.File(result.path("h5")) as file:
        points, fractions, box = (file[f"paths/{name}"][:] for name in ("points", "histogram", "histogram_box"))
        np.testing.assert_allclose(file["controls/a/0"][:], -file["grid/x"][:] / 2, atol=1e-5)
    centres = box[0, 0] + (np.arange(32) + 0.5) / 32 * (box[0, 1] - box[0, 0])
    np.testing.assert_allclose(fractions.sum(axis=1)[[0, -1]] @ centres, [1, 0.5], atol=0.07)
    for ((dataset,),) in read_with_paraview(result.path("paths.xdmf")).values():
        assert dataset["cells"] == 3
        np.testing.assert_allclose(np.array(dataset["points"])[:, :2], points.reshape(-1, 2), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (CLASSIC + "-dynamics 'x_t = a + 50*x^3' -train_steps 50", "diverge"),
        (CLASSIC + "-train_steps 2", "estimated error"),
        ("-terminal_cost 'cos(3*x)' -train_steps 5 -tolerance 1e-6", "above the tolerance"),
        ("-terminal_cost 'cos(3*x)' -tao_max_it 5", "-tao_max_it"),
    ],
)
def test_an_inaccurate_result_is_unfinished_with_a_reason(pdeml, options, reason):
    result = pdeml(REGULATOR, SMALL_OUTPUT + options, probe={"x": [1], "t": [0.5]}, status=3)
    assert reason in result.summary["reason"]
    assert np.isfinite(result.probed["Phi"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-running_cost '-a^2'", "not convex"),
        ("-hjb_weights 1,1,1,1,1", "needs -train_recipe classic"),
        ("-train_recipe classic -hjb_weights 1,1", "five weights"),
        ("-train_schedule steps", "needs -train_decay_interval"),
        ("-tao_type lmvm", "adam only"),
        ("-hjb_judge_noise '[1, 2]'", "each of the 1 states"),
        ("-method spline", "-domain"),
    ],
)
def test_invalid_options_are_rejected(pdeml, options, message):
    assert message in pdeml(REGULATOR, options, status=2).stderr
