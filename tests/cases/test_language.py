"""The inputs under inputs/language, and a few more, against known values."""

import numpy as np
import pytest

for_spline_and_fem = pytest.mark.parametrize("method", ["spline", "fem"])


@pytest.fixture
def run_example(pdeml, inputs):
    return lambda name, *arguments, **keywords: pdeml(inputs / f"language/{name}.petsc", *arguments, **keywords)


@for_spline_and_fem
def test_traction_bends_a_cantilever(run_example, method):
    result = run_example("cantilever", f"-method {method}")
    assert result.max_error < 1e-9
    assert result.summary["reports"]["reaction"] == pytest.approx(-1e4, rel=1e-8)


def test_a_hole_triples_the_stress(run_example):
    result = run_example("kirsch")
    assert result.max_error < 1e-5
    assert result.summary["reports"]["concentration"] == pytest.approx(3, rel=1e-3)


@for_spline_and_fem
def test_a_cylinder_cools_at_the_rate_of_its_mode(run_example, method):
    assert run_example("cooling-cylinder", f"-method {method} -tolerance 1e-4").max_error < 1e-4


@for_spline_and_fem
def test_a_pipe_under_pressure_has_lames_stress(pdeml, method):
    pipe = """
        -domain "r = 1..2"
        -coordinates cylindrical
        -let "d = [u, 0, 0], stress = grad(d) + transpose(grad(d)) + 1.5*div(d)*eye(3)"
        -equation "div(stress) = 0"
        -boundary "all: dot(stress, normal) = -if(r < 1.5, 3, 0)*normal"
        -report "hoop = stress[2, 2], load = integral(stress[2, 2]/r), area = integral(1)"
    """
    r = np.linspace(1, 2, 5)
    result = pdeml(pipe, f"-method {method} -tolerance 1e-8", probe={"r": r})
    assert result.probed["hoop"] == pytest.approx(1 + 4 / r**2, rel=1e-5)
    assert result.summary["reports"] == pytest.approx({"load": 6 * np.pi, "area": 3 * np.pi}, rel=1e-7)


def test_a_soliton_keeps_its_shape_and_mass(run_example):
    result = run_example("soliton")
    assert result.max_error < 1e-6
    assert result.summary["reports"]["mass"] == pytest.approx(np.tanh(8) + np.tanh(12), rel=1e-6)


@for_spline_and_fem
def test_a_table_gives_the_conductivity(run_example, method):
    def compute_potential(temperature):
        return 10 * temperature + temperature**3 / 150000

    x = np.linspace(0, 0.2, 9)
    probed = run_example("hot-rod", f"-method {method} -tolerance 1e-8", probe={"x": x}).probed
    slope = (compute_potential(900) - compute_potential(300)) / 0.2
    assert compute_potential(probed["T"]) == pytest.approx(compute_potential(300) + slope * x, rel=1e-7)
    assert probed["flux"] == pytest.approx(np.full_like(x, -slope), rel=1e-5)


def test_a_solution_outside_the_range_of_its_table_is_an_error(run_example):
    result = run_example("hot-rod", "-equation 'div(k(T)*grad(T)) = -5e6'", status=1)
    assert "T = 200..1000" in result.stdout + result.stderr


@for_spline_and_fem
def test_a_short_pulse_is_resolved(run_example, method):
    assert run_example("pulse", f"-method {method} -tolerance 1e-4").max_error < 1e-4


def test_a_pulse_in_a_table_is_resolved(pdeml):
    times = [0, 0.5, 0.5001, 0.5002, 0.5003, 1]
    rates = [0, 0, 1, 1, 0, 0]
    (pdeml.directory / "rate.csv").write_text(
        "t,q\n" + "".join(f"{t},{q}\n" for t, q in zip(times, rates, strict=True))
    )
    heated = '-time "t = 0..1"\n-table "q(t) = rate.csv"\n-equation "u_t = diff(q(t), t)"\n-initial "u = 0"'
    assert pdeml(heated, probe={"t": times}).probed["u"] == pytest.approx(rates, abs=1e-5)


@for_spline_and_fem
def test_one_solution_covers_a_parameter(run_example, method):
    assert run_example("boundary-layer-sweep", f"-method {method} -tolerance 1e-5").max_error < 1e-5


def test_a_guess_from_a_result_follows_the_upper_branch(run_example):
    run_example("bratu", output="upper")
    middle = run_example("bratu", "-let 'lambda = 2.5' -guess upper.h5 -method fem", probe={"x": [0.5]}).probed["u"][0]
    assert middle > 2
    assert 8 * np.arccosh(np.exp(middle / 2)) ** 2 / np.exp(middle) == pytest.approx(2.5, rel=1e-5)


def test_a_family_takes_its_size_from_a_constant(run_example):
    errors = run_example("decay-chain", "-let 'n = 9'").summary["errors"]
    assert len(errors) == 9
    assert max(errors.values()) < 1e-6


def test_splines_and_elements_agree_from_a_random_initial_condition(run_example):
    points = {"x": [0.02, 0.1, 0.21], "y": [0.2, 0.07, 0.13], "t": [20, 20, 20]}
    spline, fem = (
        run_example("gray-scott", f"-method {method}", probe=points).probed["v"] for method in ("spline", "fem")
    )
    assert np.ptp(spline) > 0.01
    assert spline == pytest.approx(fem, abs=2e-3)


@for_spline_and_fem
def test_newtons_feedback_gives_the_value_function(run_example, method):
    assert run_example("quartic-effort", f"-method {method} -tolerance 1e-5").max_error < 1e-5


def test_the_pendulums_policy_cost_matches_its_value_function(run_example):
    """The paths cross the ends of the angle. Hanging still would cost 8."""
    result = run_example("pendulum", "-tolerance 3e-2", probe={"angle": [np.pi], "spin": [0.5], "t": [0]})
    assert result.summary["objective"] == pytest.approx(result.probed["Phi"][0], rel=0.02)
    assert result.summary["objective"] < 6
