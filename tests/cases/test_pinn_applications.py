"""PINNs on general domains, with data, constraints, materials and units, and their spline-based error estimate."""

import numpy as np
import pytest

SMALL = "-method pinn -net_layers 2 -net_width 8 -train_points 200 -output_grid 5 "
NO_ESTIMATE = SMALL + "-pinn_estimate false "
LINE = '-domain "x = 0..1"\n'
DECAY = '-time "t = 0..2"\n-initial "u = 3"\n-data "data.csv"\n'
TRIANGLE = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
1
1 1 "slant"
$EndPhysicalNames
$Nodes
3
1 0 0 0
2 1 0 0
3 0 1 0
$EndNodes
$Elements
2
1 1 2 1 1 2 3
2 2 2 2 2 1 2 3
$EndElements
"""


def sample_noise(count, deviation):
    return np.random.default_rng(1).normal(0, deviation, count)


@pytest.mark.parametrize(
    ("statements", "ranks"),
    [
        (
            '-domain "x = -1..1, y = -1..1"\n-region "hole: x^2 + y^2 > 0.2"\n-region "rim: x^2 + y^2 < 1"\n'
            '-boundary "hole: dn(u) = dn(U)"\n-boundary "rim: dn(u) + 2*u = dn(U) + 2*U"',
            3,
        ),
        ('-domain "x = -1..1, y = -1..1, z = -1..1"\n-region "x^2 + y^2 + z^2 < 1"\n-boundary "all: u = U"', 1),
        (
            '-domain "x = 0..1, y = 0..1"\n-mesh triangle.msh\n'
            '-boundary "slant: dn(u) = dn(U)"\n-boundary "rest: u = U"',
            1,
        ),
    ],
)
def test_conditions_hold_on_curved_and_meshed_boundaries(pdeml, statements, ranks):
    (pdeml.directory / "triangle.msh").write_text(TRIANGLE)
    problem = statements + '\n-let "U = exp(x/2)*cos(y)"\n-equation "lap(u) = lap(U)"\n-exact "u = U"'
    assert pdeml(problem, NO_ESTIMATE + "-train_refine_steps 30", ranks=ranks).max_error < 2e-3


def test_a_reentrant_corner_is_solved(pdeml):
    problem = (
        '-domain "x = -1..1, y = -1..1"\n-region "x > 0 or y > 0"\n-equation "lap(u) = 0"\n-boundary "all: u = U"\n'
        '-let "U = (x^2 + y^2)^(1/3)*cos(2/3*atan2(y - x, x + y)) + x*y"\n-exact "u = U"'
    )
    assert pdeml(problem, NO_ESTIMATE + "-train_refine_steps 40").max_error < 2e-3


def test_conditions_may_be_incompatible_with_the_equation_at_corners(pdeml):
    problem = '-domain "x = 0..1, y = 0..1"\n-equation "-lap(u) = 1"\n-boundary "all: u = 0"'
    x, y = np.array([0.5, 0.02]), np.array([0.5, 0.03])
    m, n = np.meshgrid(*2 * [np.pi * np.arange(1, 1000, 2)])
    series = [np.sum(16 * np.sin(m * a) * np.sin(n * b) / (m * n * (m**2 + n**2))) for a, b in zip(x, y, strict=True)]
    result = pdeml(problem, NO_ESTIMATE + "-train_refine_steps 40", probe={"x": x, "y": y})
    np.testing.assert_allclose(result.probed["u"], series, rtol=2e-3)


def test_the_flux_is_continuous_across_interfaces(pdeml):
    problem = (
        LINE + '-let "k = if(x < 0.3, 1, if(x < 0.6, 50, 4))"\n-equation "-div(k*grad(u)) = 2"\n'
        '-boundary "x = 0: u = 0"\n-boundary "x = 1: u_x = 0"\n-let "F(a, b) = (1 - a)^2 - (1 - max(a, min(x, b)))^2"\n'
        '-exact "u = F(0, 0.3) + F(0.3, 0.6)/50 + F(0.6, 1)/4"'
    )
    result = pdeml(problem, SMALL + "-tolerance 1e-4")
    assert result.max_error <= 1e-4


def test_a_constant_has_the_standard_error_of_least_squares(pdeml):
    t = np.linspace(0, 2, 200)
    u = 3 * np.exp(-1.5 * t) + sample_noise(200, 0.03)
    pdeml.write_csv("data.csv", t=t, u=u)
    rate = 1.5
    for _ in range(10):
        jacobian, misfit = -3 * t * np.exp(-rate * t), u - 3 * np.exp(-rate * t)
        rate += jacobian @ misfit / (jacobian @ jacobian)
    deviation = np.sqrt(misfit @ misfit / 199 / (jacobian @ jacobian))
    summary = pdeml(DECAY + '-unknown "a = 0.5"\n-equation "u_t = -a*u"', SMALL, ranks=2).summary
    assert abs(summary["identified"]["a"] - rate) < 0.1 * deviation
    assert summary["standard_errors"]["a"] == pytest.approx(deviation, rel=0.05)


def test_a_distant_initial_guess_reaches_the_global_minimum(pdeml):
    t = np.linspace(0, 6, 200)
    pdeml.write_csv("data.csv", t=t, u=np.cos(3 * t) + sample_noise(200, 0.02))
    spring = '-time "t = 0..6"\n-initial "u = 1, u_t = 0"\n-data "data.csv"\n-equation "u_tt = -k*u"\n'
    options = NO_ESTIMATE + "-net_layers 3 -train_refine_steps 90"
    assert pdeml(spring + '-unknown "k = 1"', options).summary["identified"]["k"] == pytest.approx(9, rel=5e-3)
    assert "explains little" in pdeml(spring + '-let "k = 1"', options, status=3).stderr


def test_constants_that_occur_only_as_a_product_are_undetermined(pdeml):
    t = np.linspace(0, 2, 50)
    pdeml.write_csv("data.csv", t=t, u=3 * np.exp(-1.5 * t) + 1 - np.exp(-1.5 * t) + sample_noise(50, 0.01))
    problem = DECAY + '-unknown "a = 1, b = 1, c = 0"\n-equation "u_t = c - a*b*u"'
    summary = pdeml(problem, NO_ESTIMATE + "-train_refine_steps 60", status=3).summary
    assert summary["undetermined"] == ["a", "b"]
    assert summary["identified"]["c"] == pytest.approx(1.5, rel=0.05)


def test_a_coefficient_field_is_found_from_data(pdeml):
    x = np.linspace(0, 1, 60)
    pdeml.write_csv("data.csv", x=x, u=np.log1p(x))
    problem = (
        LINE + '-fields "u, k"\n-equation "div(k*grad(u)) = 0"\n-boundary "x = 0: u = 0, k = 1"\n-data "data.csv"\n'
        '-exact "k = 1 + x"'
    )
    assert pdeml(problem, NO_ESTIMATE + "-train_refine_steps 45").max_error < 2e-3


def test_data_alone_are_smoothed(pdeml):
    x = np.linspace(0, 1, 400)
    pdeml.write_csv("data.csv", x=x, u=np.sin(5 * x) + sample_noise(400, 0.1))
    result = pdeml(LINE + '-data "data.csv"\n-exact "u = sin(5*x)"', SMALL + "-train_refine_steps 60")
    assert result.max_error < 0.04
    assert "no bound" in result.summary["caveat"]


@pytest.mark.parametrize(("mode", "guess"), [(1, ""), (2, '-guess "u = x*(1 - x)*(1 - 2*x)"')])
def test_an_eigenproblem_avoids_the_trivial_solution(pdeml, mode, guess):
    problem = (
        LINE + f'-unknown "E = {8 * mode**2}"\n-equation "-u_xx = E*u"\n-boundary "all: u = 0"\n'
        f'-constraint "integral(u^2) = 1e6"\n-exact "u = sqrt(2e6)*sin({mode}*pi*x)"\n{guess}'
    )
    result = pdeml(problem, SMALL + "-tolerance 1e-5", ranks=mode)
    assert result.max_error <= 1e-5
    assert result.summary["identified"]["E"] == pytest.approx((mode * np.pi) ** 2, rel=1e-5)


def test_a_constraint_holds_at_every_time(pdeml):
    problem = (
        LINE + '-time "t = 0..1"\n-equation "u_xx = 2*t"\n-boundary "x = 0: u_x = 0"\n-boundary "x = 1: u_x = 2*t"\n'
        '-constraint "integral(u) = 1 + t/3"\n-exact "u = 1 + t*x^2"'
    )
    assert pdeml(problem, NO_ESTIMATE + "-train_refine_steps 30 -output_times 2").max_error < 1e-3


def test_one_network_covers_a_range_of_a_parameter(pdeml):
    problem = LINE + '-parameter "a = 1..2"\n-equation "u_x = a*u"\n-boundary "x = 0: u = 1"\n-exact "u = exp(a*x)"'
    assert pdeml(problem, NO_ESTIMATE + "-train_refine_steps 40").max_error < 1e-3


def test_a_traction_loads_a_thick_ring(pdeml):
    """Lamé's solution, for a material with no lateral contraction."""
    problem = """
        -domain   "x = 0..2, y = 0..2"
        -region   "bore: x^2 + y^2 > 1"
        -region   "skin: x^2 + y^2 < 4"
        -fields   "u, v"
        -let      "stress = 1e11*(grad([u, v]) + transpose(grad([u, v]))), strain = 5e-4*(1 + 4/(x^2 + y^2))"
        -equation "div(stress) = 0"
        -boundary "bore: dot(stress, normal) = -3e8*normal"
        -boundary "skin: dot(stress, normal) = 0"
        -boundary "x = 0: u = 0, stress[1, 2] = 0"
        -boundary "y = 0: v = 0, stress[1, 2] = 0"
        -exact    "u = x*strain, v = y*strain"
    """
    assert pdeml(problem, NO_ESTIMATE + "-train_refine_steps 45").max_error < 1e-2


def test_a_complex_field_may_use_a_table(pdeml):
    (pdeml.directory / "rate.csv").write_text("t,w\n0,1\n1,2\n2,3\n")
    problem = (
        '-time "t = 0..2"\n-complex "u"\n-table "w(t) = rate.csv"\n-equation "u_t = i*w(t)*u"\n-initial "u = 1"\n'
        '-exact "u = exp(i*(t + t^2/2))"'
    )
    assert pdeml(problem, SMALL + "-tolerance 1e-4").max_error <= 1e-4


def test_an_earlier_result_chooses_the_branch(pdeml):
    bratu = LINE + '-equation "u_xx + a*exp(u) = 0"\n-boundary "all: u = 0"\n'
    pdeml(bratu + '-let "a = 1.2"\n-guess "u = 16*x*(1 - x)"', output="earlier")
    exact = '-let "a = 1, c = 10.938702772122106"\n-exact "u = -2*log(cosh((x - 0.5)*c/2)/cosh(c/4))"'
    assert pdeml(bratu + exact, SMALL + "-guess earlier.h5 -tolerance 1e-4").max_error <= 1e-4


def test_the_solution_is_independent_of_units(pdeml):
    problem = (
        '-domain "x = 0..L, y = 0..L"\n-region "cut: x^2 + y^2 > L^2/4"\n-let "U = A*exp(x/L)*cos(y/L)"\n'
        '-equation "K*lap(u) = 0"\n-boundary "cut: K*dn(u) = K*dn(U)"\n-boundary "rest: u = U"\n-exact "u = U"\n'
    )
    dimensionless, physical = (
        pdeml(problem + f'-let "{sizes}"', NO_ESTIMATE + "-train_refine_steps 12", status=None)
        for sizes in ["L = 1, K = 1, A = 1", "L = 1e-6, K = 2e11, A = 3e-9"]
    )
    assert dimensionless.max_error < 0.1
    assert physical.max_error == pytest.approx(dimensionless.max_error, rel=1e-3)


def test_the_estimate_is_the_error(pdeml):
    problem = LINE + '-equation "u_xx = u^3 - sin(4*x)^3 - 16*sin(4*x)"\n-boundary "all: u = sin(4*x)"\n'
    result = pdeml(problem + '-exact "u = sin(4*x)"', SMALL + "-tao_type bqnls -train_refine_steps 200")
    assert 0.95 * result.max_error < result.summary["error_estimate"] < 3 * result.max_error


def test_a_small_residual_with_a_large_error_is_unfinished(pdeml):
    problem = '-domain "x = 0..100"\n-equation "u_xx + 4*u = 0"\n-point "x = 0: u = 0, u_x = 2"\n-exact "u = sin(2*x)"'
    result = pdeml(problem, SMALL + "-train_refine_steps 30", status=3)
    assert result.max_error > 0.5
    assert result.summary["error_estimate"] == pytest.approx(result.max_error, rel=0.1)


def test_an_unverified_estimate_has_a_caveat(pdeml):
    problem = '-domain "x[1..4] = 0..1"\n-equation "lap(u) = 0"\n-boundary "all: u = x[1]"'
    caveat = pdeml(problem, SMALL + "-train_refine_steps 3 -output_grid 2", status=None).summary["caveat"]
    assert "validation residual" in caveat and "three space axes" in caveat


@pytest.mark.parametrize(
    ("options", "message"), [("-train_recipe classic", "recipe auto"), ("-windows 2", "-unknown or -data")]
)
def test_options_incompatible_with_data_are_rejected(pdeml, options, message):
    pdeml.write_csv("data.csv", t=[0, 1], u=[3, 1])
    assert message in pdeml(DECAY + '-unknown "a = 1"\n-equation "u_t = -a*u"', SMALL + options, status=2).stderr
