"""Training restarts from its checkpoint and ends bit for bit as an uninterrupted run does."""

import signal

import h5py
import numpy as np
import pytest
from restart_helpers import (
    ONE_STEP,
    assert_restart_is_exact,
    get_checkpoint_path,
    interrupt_solve,
    read_final_state,
    take_single_steps,
)

CART = """
-time "t = 0..1"
-state x
-control a
-dynamics "x_t = a"
-noise 0.5
-running_cost "a^2"
-terminal_cost "cos(3*x)"
-start 0
-start_variance 0.25
-net_layers 2 -net_width 4 -hjb_paths 8 -hjb_time_steps 6 -train_check_interval 2
-hjb_judge_paths 4 -hjb_judge_steps 4 -output_grid 2 -output_times 1
"""
WITH_DDP = "-start 1 -terminal_cost x^2 -running_cost 'a^2 + x^4/100'"
NONSMOOTH = "-terminal_cost 'abs(x)'"
QUADRATIC = "-train_recipe classic -net_quadratic_rank 2 -train_schedule cosine"
SMALL = "-method pinn -pinn_estimate false -net_layers 2 -net_width 4 -train_points 40 -output_grid 2\n"
HEAT = f"""{SMALL}
-domain "x = 0..1"
-time "t = 0..0.2"
-equation "u_t = u_xx - u^2"
-initial "u = sin(pi*x) + x"
-boundary "all: u = x"
-train_boundary_points 8 -train_initial_points 8 -output_times 1
"""
BAR = f'{SMALL}-domain "x = 0..1"\n-equation "u_xx = -9*sin(3*x)"\n-boundary "all: u = sin(3*x)"\n'
ADAM = "-train_recipe classic -train_schedule exponential -train_rate 0.01 -train_refine_steps 0 "


def read_checkpoint_value(pdeml, name):
    """Return the first value under this key in the checkpoint's state archive."""
    with h5py.File(get_checkpoint_path(pdeml)) as file:
        names, counts = np.reshape(file["state/entries"][()].decode().split(), (-1, 2)).T
        return file["state/values"][counts[: list(names).index(name)].astype(int).sum()]


@pytest.mark.parametrize(
    ("options", "ranks", "model"),
    [
        ("", 2, "terminal cost plus"),
        (f"{WITH_DDP} -precision double", 1, "quadratic guide plus"),
        (NONSMOOTH, 1, "constant plus"),
        (QUADRATIC, 1, "classic"),
    ],
)
def test_hjb_restarts_exactly_after_a_timeout(pdeml, options, ranks, model):
    options += " -train_steps 6"
    take_single_steps(pdeml, CART, options, 2, ranks)
    assert read_checkpoint_value(pdeml, "taken") == 2
    assert assert_restart_is_exact(pdeml, CART, options, ranks).summary["model"].startswith(model)


def test_hjb_restarts_exactly_in_its_second_cycle(pdeml):
    assert "a signal" in interrupt_solve(pdeml, CART, "", 1100, signal.SIGTERM)
    assert read_checkpoint_value(pdeml, "full_cycles") == 1
    assert_restart_is_exact(pdeml, CART, "")


def test_hjb_restores_its_rollback_count_after_sigkill(pdeml):
    options = f"{QUADRATIC} -dynamics 'x_t = a + x^2' -hjb_time_steps 20 -train_rate 10 -train_steps 300"
    interrupt_solve(pdeml, CART, f"{options} -checkpoint_interval 0", 60, signal.SIGKILL)
    assert read_checkpoint_value(pdeml, "retreats") > 0
    assert_restart_is_exact(pdeml, CART, options)


@pytest.mark.parametrize(
    ("options", "step_count", "ranks"),
    [
        ("-train_initial_steps 3 -train_steps 4 -pinn_ansatz coupled -train_refine_steps 3", 1, 2),
        ("-train_initial_steps 2 -train_steps 3 -windows 2 -precision single -train_check_interval 2", 4, 1),
        ("-train_steps 9 -train_descent sgd -tao_max_it 5", 2, 1),
    ],
)
def test_pinn_restarts_exactly_after_a_timeout(pdeml, options, step_count, ranks):
    take_single_steps(pdeml, HEAT, ADAM + options, step_count, ranks)
    assert_restart_is_exact(pdeml, HEAT, ADAM + options, ranks)


@pytest.mark.parametrize(
    ("options", "line_count", "signal_number", "name", "value"),
    [
        (ADAM + "-train_steps 200 -windows 2 -train_check_interval 30", 230, signal.SIGUSR1, "stage", 1),
        (ADAM + "-train_steps 250 -train_descent sgd -train_rate 0.5", 60, signal.SIGKILL, "retreats", 1),
        (ADAM + "-train_steps 5 -train_refine_steps 150 -tao_type lm", 15, signal.SIGTERM, "stage", 3),
        ("-train_refine_steps 150 -net_width 3", 15, signal.SIGUSR1, "follows_guess", 1),
    ],
    ids=["second window", "after a rollback", "fixed points", "default recipe"],
)
def test_pinn_restarts_exactly_after_a_signal(pdeml, options, line_count, signal_number, name, value):
    periodic = " -checkpoint_interval 0" * (signal_number == signal.SIGKILL)
    interrupt_solve(pdeml, HEAT, options + periodic, line_count, signal_number)
    assert read_checkpoint_value(pdeml, name) >= value
    assert_restart_is_exact(pdeml, HEAT, options)


def test_an_inverse_problem_restarts_exactly(pdeml):
    coordinates = np.linspace(0.1, 0.9, 9)
    rows = "".join(f"{x},{np.sin(3 * x) + 1e-7 * (-1) ** i}\n" for i, x in enumerate(coordinates))
    (pdeml.directory / "measured.csv").write_text("x,u\n" + rows)
    problem = BAR.replace("-9*", "-k*") + '-unknown "k = 5"\n-data measured.csv\n'
    options = "-train_refine_steps 120 -tolerance 1e-14"
    interrupt_solve(pdeml, problem, options, 25, signal.SIGUSR1)
    assert assert_restart_is_exact(pdeml, problem, options).summary["identified"]["k"] == pytest.approx(9, rel=1e-3)


def test_broyden_restores_its_matrix_on_another_rank_count(pdeml):
    options = ADAM + "-train_steps 1 -train_refine_steps 6 -tao_type ssbroyden"
    take_single_steps(pdeml, BAR, options, 4)
    resumed = pdeml(BAR, f"{options} -restart", ranks=2, status=3).summary
    assert resumed["loss"] == pytest.approx(pdeml(BAR, options, status=3).summary["loss"], rel=1e-8)


def test_repeated_timeouts_still_reach_the_tolerance(pdeml):
    options = "-tolerance 0.03" + ONE_STEP
    run_count = next(count for count in range(1, 25) if pdeml(BAR, options, status=None).status == 0)
    assert run_count > 2
    assert not get_checkpoint_path(pdeml).exists()


def test_a_restart_computes_only_the_missing_error_estimate(pdeml):
    options = "-pinn_estimate true -tolerance 1e-9 -train_refine_steps 1"
    take_single_steps(pdeml, BAR, options, 1)
    unchecked = pdeml(BAR, options + ONE_STEP, status=3)
    assert "no time for its check" in unchecked.stderr
    expected = read_final_state(unchecked)
    checked = pdeml(BAR, f"{options} -restart", status=3)
    assert checked.summary["caveat"] is None
    assert [name for name, value in read_final_state(checked).items() if value != expected[name]] == ["error_estimate"]
    assert not get_checkpoint_path(pdeml).exists()


@pytest.mark.parametrize(
    ("problem", "options", "field"), [(CART, "-precision double", "Phi"), (HEAT, ADAM, "u")], ids=["hjb", "pinn"]
)
def test_a_checkpoint_restarts_on_other_ranks_but_not_for_another_problem(pdeml, problem, options, field):
    options += " -train_steps 5"
    probe = {"x": [0.3, 0.8], "t": [0.05, 0.15]}
    take_single_steps(pdeml, problem, options, 1)
    saved_bytes = get_checkpoint_path(pdeml).read_bytes()
    partial = pdeml(None, "-load result.checkpoint.h5", probe=probe, output="partial").probed[field]
    assert "-time differs" in pdeml(problem, f"{options} -restart -time t=0..3", status=2).stderr
    assert get_checkpoint_path(pdeml).read_bytes() == saved_bytes

    resumed = pdeml(problem, f"{options} -restart", ranks=2, probe=probe, status=None).probed[field]
    uninterrupted = pdeml(problem, options, probe=probe, status=None).probed[field]
    assert resumed == pytest.approx(uninterrupted, rel=1e-9)
    assert np.isfinite(partial).all() and partial != pytest.approx(uninterrupted, rel=1e-6)


@pytest.mark.parametrize(("problem", "options"), [(CART, ""), (HEAT, ADAM)], ids=["hjb", "pinn"])
def test_a_walltime_schedule_keeps_its_duration(pdeml, problem, options):
    interrupt_solve(pdeml, problem, f"{options} -walltime 1e6", 1, signal.SIGUSR1)
    before = {name: read_checkpoint_value(pdeml, name) for name in ("seconds", "seconds_used", "progress")}
    interrupt_solve(pdeml, problem, options, 1, signal.SIGUSR1)
    take_single_steps(pdeml, problem, options, 1)
    assert read_checkpoint_value(pdeml, "seconds") == before["seconds"] > 8e5
    assert read_checkpoint_value(pdeml, "seconds_used") > before["seconds_used"]
    assert 1e-2 > read_checkpoint_value(pdeml, "progress") > before["progress"]


@pytest.mark.parametrize(
    ("problem", "options", "datasets"),
    [(CART, "", ["values"]), (HEAT, ADAM, ["values", "figures", "ends"])],
    ids=["hjb", "pinn"],
)
def test_a_corrupt_state_is_rejected(pdeml, problem, options, datasets):
    options += " -train_steps 5"
    take_single_steps(pdeml, problem, options, 1)
    intact_bytes = get_checkpoint_path(pdeml).read_bytes()
    for name in datasets:
        for damage in (lambda values: values[1:], lambda values: np.r_[np.nan, values[1:]]):
            get_checkpoint_path(pdeml).write_bytes(intact_bytes)
            with h5py.File(get_checkpoint_path(pdeml), "r+") as file:
                file["state"][name] = damage(file["state"].pop(name)[()])
            assert "damaged" in pdeml(problem, f"{options} -restart", status=2).stderr


def test_the_state_of_another_network_is_rejected(pdeml):
    take_single_steps(pdeml, CART, "-train_steps 5 -net_width 3", 1)
    narrow = get_checkpoint_path(pdeml).rename(pdeml.directory / "narrow.h5")
    take_single_steps(pdeml, CART, "-train_steps 5", 1)
    with h5py.File(get_checkpoint_path(pdeml), "r+") as file, h5py.File(narrow) as other:
        del file["state"]
        other.copy("state", file)
    assert "does not fit" in pdeml(CART, "-train_steps 5 -restart", status=2).stderr
