"""PINNs from the command line. Runs end by steps or by tolerance, so that none depends on the machine's speed."""

import h5py
import numpy as np
import pytest

POISSON = """
-domain "x = 0..1, y = 0..1"
-let "g = exp(x)*sin(2*y)"
-equation "lap(u) = -3*g"
-boundary "x = 0: dn(u) = dn(g)"
-boundary "rest: u = g"
-exact "u = g"
-method pinn
-output_grid 9
"""
LINE = '-domain "x = 0..1"\n-method pinn\n-output_grid 17\n-train_points 200\n'
EVOLUTION = LINE + '-time "t = 0..1"\n-output_times 5\n'
BAR = LINE + '-equation "u_xx = -pi^2*sin(pi*x)"\n-boundary "all: u = x"\n-exact "u = x + sin(pi*x)"\n'
HEAT = (
    EVOLUTION
    + """
-equation "u_t = u_xx/40"
-periodic "x"
-initial "u = sin(2*pi*x)"
-exact "u = exp(-pi^2*t/10)*sin(2*pi*x)"
"""
)
WAVE = (
    EVOLUTION
    + """
-equation "u_tt = u_xx"
-initial "u = sin(2*x), u_t = -2*cos(2*x)"
-boundary "all: u = sin(2*(x - t))"
-exact "u = sin(2*(x - t))"
"""
)
SMALL = " -net_layers 2 -net_width 10 "
CLASSIC = SMALL + "-train_recipe classic -train_boundary_points 40 -train_initial_points 40 "


def read_history(result):
    with h5py.File(result.path("h5")) as file:
        return {name: values[()] for name, values in file["history"].items() if name != "columns"}


def test_the_default_recipe_meets_a_tolerance(pdeml):
    result = pdeml(POISSON, "-tolerance 1e-5")
    assert result.max_error <= result.summary["error_estimate"] <= 1e-5


@pytest.mark.parametrize(
    "statements",
    [
        # SI units and a fourth derivative
        '-equation "1.6e6*u_xxxx = -5e3"\n-boundary "all: u = 0, u_x = 0"\n-exact "u = -5e3*x^2*(1 - x)^2/(24*1.6e6)"',
        # no value anywhere, so the centre is set to zero
        '-equation "u_xx = -pi^2*cos(pi*x)"\n-boundary "all: dn(u) = 0"\n-exact "u = cos(pi*x)"',
        # fields of very different sizes
        '-fields "u, v"\n-equation "u_xx = 1e-8*v, v_xx = 1e8*u"\n-boundary "all: u = exp(x), v = 1e8*exp(x)"\n'
        '-exact "u = exp(x), v = 1e8*exp(x)"',
        # the upper of Bratu's two solutions
        '-equation "u_xx + exp(u) = 0"\n-boundary "all: u = 0"\n-guess "u = 16*x*(1 - x)"\n'
        '-let "c = 10.938702772122106"\n-exact "u = -2*log(cosh((x - 0.5)*c/2)/cosh(c/4))"',
    ],
)
def test_scales_come_from_the_problem(pdeml, statements):
    assert pdeml(LINE + statements, SMALL + "-tolerance 1e-5").max_error <= 1e-5


def test_more_than_three_axes_choose_a_network(pdeml):
    problem = '-domain "x[1..5] = 0..1"\n-let "g = dot(x, x)"\n-equation "lap(u) = 10"\n-boundary "all: u = g"'
    result = pdeml(problem + '\n-exact "u = g"', SMALL + "-train_refine_steps 30 -output_grid 5")
    assert result.summary["method"] == "pinn"
    assert result.max_error < 1e-3


@pytest.mark.parametrize("solver", ["-train_refine_steps 40", "-tao_type ssbroyden -train_refine_steps 500"])
def test_windows_continue_value_and_velocity(pdeml, solver):
    result = pdeml(WAVE, SMALL + "-windows 2 " + solver)
    assert set(read_history(result)["window"]) == {0, 1}
    assert result.max_error < 1e-3


def test_a_short_pulse_is_resolved(pdeml):
    problem = '-time "t = 0..1"\n-equation "u_t = if(0.5 < t < 0.50001, 1e5, 0)"\n-initial "u = 0"\n-method pinn'
    result = pdeml(problem, SMALL + "-train_points 100 -train_refine_steps 30", probe={"t": [0.4, 0.9]})
    np.testing.assert_allclose(result.probed["u"], [0, 1], atol=1e-4)
    pdeml(problem, CLASSIC + "-train_points 100 -train_steps 100 -train_refine_steps 0", status=3)


def test_windows_shorten_when_one_network_fails(pdeml):
    problem = (
        '-time "t = 0..40"\n-equation "u_tt + u = 0"\n-initial "u = 1, u_t = 0"\n-exact "u = cos(t)"\n-method pinn'
    )
    result = pdeml(problem, "-net_layers 1 -net_width 6 -train_points 100", status=None)
    assert read_history(result)["window"].max() > 0
    assert result.max_error < 1e-2


def test_the_classic_recipe_runs_its_three_stages(pdeml):
    stages = (
        "-train_initial_steps 200 -train_steps 300 -train_refine_steps 1500 -train_rate 0.01 -train_schedule cosine"
    )
    result = pdeml(HEAT, CLASSIC + stages)
    rows = read_history(result)
    first = rows["iteration"] <= 200
    assert result.summary["iterations"] == 2000
    assert np.all(rows["equation"][first] == 0) and np.all(rows["equation"][~first] > 0)
    assert np.all(rows["boundary"][~first] > 0)
    assert result.max_error < 1e-2


@pytest.mark.parametrize("options", ["-train_refine_steps 60", "-train_refine_steps 60 -pinn_factor sin(pi*x)"])
def test_coupled_networks_solve_the_wave_equation(pdeml, options):
    result = pdeml(WAVE, SMALL + "-pinn_ansatz coupled " + options)
    assert result.max_error < 1e-3
    assert read_history(result)["grid_error"][-1] < 1e-3


def test_the_history_holds_the_error_on_a_grid_of_twenty(pdeml):
    x = np.linspace(0, 1, 20)
    options = "-pinn_ansatz coupled -train_steps 1000 -train_rate 0.01 -train_schedule linear -train_refine_steps 0"
    result = pdeml(BAR, CLASSIC + options, probe={"x": x}, status=None)
    rows = read_history(result)
    expected = np.sqrt(np.mean((result.probed["u"] - x - np.sin(np.pi * x)) ** 2))
    assert rows["grid_error"][rows["held_out"].argmin()] == pytest.approx(expected, rel=1e-9)
    assert expected < 1e-2


@pytest.mark.parametrize(
    "options", [CLASSIC + "-train_steps 20 -train_refine_steps 5 -train_sampler latin", SMALL + "-train_refine_steps 4"]
)
def test_a_seed_gives_one_result_on_any_number_of_ranks(pdeml, options):
    probe = {"x": [0.1, 0.6], "t": [0.3, 0.9]}
    one, three, other = (
        pdeml(HEAT, f"{options} -seed {seed}", ranks=ranks, probe=probe, status=None).probed["u"]
        for seed, ranks in [(5, 1), (5, 3), (6, 1)]
    )
    np.testing.assert_allclose(three, one, atol=1e-9)
    assert np.all(np.abs(other - one) > 1e-6)


@pytest.mark.parametrize(
    "options", ["-windows 2", "-precision single -pinn_ansatz coupled -net_architecture resnet -net_activation sin"]
)
def test_a_loaded_model_is_the_trained_one(pdeml, options):
    probe = {"x": np.linspace(0, 1, 7), "t": np.linspace(1, 0, 7)}
    solved = pdeml(WAVE, SMALL + "-train_refine_steps 3 " + options, probe=probe, status=None)
    loaded = pdeml(None, "-load result.h5", probe=probe, output="loaded", ranks=2)
    np.testing.assert_allclose(loaded.probed["u"], solved.probed["u"], atol=1e-14)


def test_corrupt_formulas_are_rejected(pdeml):
    result = pdeml(BAR, SMALL + "-train_refine_steps 3", status=None)
    with h5py.File(result.path("h5"), "r+") as file:
        formulas = file["model/window_0/formulas"]
        formulas[()] = formulas[()].replace(b"output 0", b"output 7")
    assert "damaged" in pdeml(None, "-load result.h5", probe={"x": [0.5]}, output="loaded", status=2).stderr


def test_a_problem_without_a_solution_is_unfinished(pdeml):
    problem = LINE + '-equation "u_xx + 5*exp(u) = 0"\n-boundary "all: u = 0"'
    assert "far from a solution" in pdeml(problem, "-net_layers 1 -net_width 5", status=3).stderr


def test_a_residual_that_is_not_finite_is_unfinished(pdeml):
    problem = LINE + '-equation "u_xx = log(u - 5)"\n-boundary "all: u = 0"'
    assert "not finite" in pdeml(problem, SMALL, status=3).stderr


def test_diverging_sgd_rolls_back_or_stops(pdeml):
    options = CLASSIC + "-train_descent sgd -train_steps 500 -train_refine_steps 300 -train_rate "
    recovered = pdeml(BAR, options + "2")
    assert "diverged" in recovered.stdout
    assert recovered.max_error < 1e-2
    stopped = pdeml(BAR, options + "1e20", probe={"x": [0.5]}, status=3)
    assert "diverged" in stopped.stderr
    assert abs(stopped.probed["u"][0]) < 10


def test_a_timeout_before_the_last_step_is_unfinished(pdeml):
    assert "time ran out" in pdeml(BAR, CLASSIC + "-train_steps 2000000000 -walltime 1", status=3).stderr


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (BAR, "-device_tf32", "needs -device cuda"),
        (BAR, "-device auto -device_tf32", "needs -precision single"),
        (BAR, "-train_steps 10", "-train_recipe classic"),
        (BAR, "-windows 2", "-time"),
        (BAR, "-tao_type nls", "ssbroyden"),
        (BAR, "-net_width 500 -tao_type ssbroyden", "smaller network"),
        (BAR, "-net_layers 3 -net_width 4,5", "-net_width"),
        (BAR, "-train_refine_steps 0", "nothing"),
        (BAR, "-train_recipe classic -train_initial_steps 5", "no -initial"),
        (BAR, "-pinn_ansatz coupled -pinn_factor x", "vanish"),
        (BAR, "-pinn_ansatz coupled -pinn_factor min(x,1-x)", "smooth"),
        (BAR, "-pinn_ansatz coupled -pinn_factor x*z", "'z'"),
        (POISSON, "-equation 'lap(u) = if((x - 0.3)^2 + (y - 0.4)^2 < 1e-8, 1e8, 0)'", "too small"),
        (POISSON, "-boundary 'all: u = if(0.5 < x < 0.50001, 1e5, 0)'", "too small"),
        (HEAT, "-pinn_ansatz coupled", "Dirichlet"),
        (LINE + '-equation "diff(u, x, 6) = 1"\n-boundary "all: u = 0, u_x = 0, u_xx = 0"', "", "order 4"),
    ],
)
def test_unsupported_problems_and_options_are_rejected(pdeml, problem, options, message):
    assert message in pdeml(problem, options, status=2).stderr


def test_shipped_inputs_are_accepted(pdeml, inputs):
    paths = [*inputs.glob("*/pinn-*.petsc"), *inputs.glob("crippa2021/*.petsc")]
    assert len(paths) >= 13
    for path in paths:
        assert "network" in pdeml(path, "-check").stdout
