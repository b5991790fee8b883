"""Whole runs with -device cuda, on the emulation: the same results as the CPU's, and failures that are reported."""

import pytest
from conftest import ENVIRONMENT
from restart_helpers import assert_restart_is_exact, take_single_steps

BAR = """
-domain "x = 0..1"
-equation "u_xx = u - sin(3*x)"
-boundary "x = 0: u = 0"
-boundary "x = 1: dn(u) = 1"
-method pinn -net_layers 1 -net_width 3 -output_grid 3
"""
HEAT = """
-domain "x = 0..1"
-time "t = 0..0.1"
-equation "u_t = u_xx"
-initial "u = sin(pi*x)"
-boundary "all: u = 0"
-method pinn -net_layers 1 -net_width 2 -output_grid 3 -output_times 2
"""
CART = """
-time "t = 0..1"
-state "x"
-control "a"
-dynamics "x_t = a"
-noise "0.5"
-running_cost "a^2"
-terminal_cost "log(1 + x^2)"
-start "1"
-net_layers 2 -net_width 4 -hjb_paths 3 -hjb_time_steps 4 -train_steps 6
-hjb_judge_paths 4 -output_grid 2 -output_times 1
"""
CLASSIC = "-train_recipe classic -train_points 30 -train_boundary_points 8 -train_steps 5"
PROBES = {BAR: {"x": [0.2, 0.7]}, HEAT: {"x": [0.2, 0.7], "t": [0.02, 0.09]}, CART: {"x": [0.2, 0.7], "t": [0, 0.5]}}


@pytest.fixture
def emulate(monkeypatch):
    return lambda name, value: monkeypatch.setitem(ENVIRONMENT, f"PDEML_EMULATED_{name}", str(value))


@pytest.mark.parametrize(
    ("problem", "options", "ranks", "tolerance"),
    [
        (BAR, "-train_points 40 -train_refine_steps 5", 2, 1e-8),
        (BAR, f"{CLASSIC} -train_refine_steps 3", 1, 1e-8),
        (HEAT, f"{CLASSIC} -train_initial_points 8 -train_refine_steps 0 -windows 2 -precision single", 1, 1e-4),
        (CART, "", 2, 1e-4),
        (CART, "-train_recipe classic -net_quadratic_rank 1 -precision double", 1, 1e-5),
    ],
    ids=["levenberg-marquardt", "adam-and-l-bfgs", "windows", "automatic-hjb", "classic-hjb"],
)
def test_both_devices_train_the_same_model(pdeml, emulate, problem, options, ranks, tolerance):
    emulate("GPUS", 2)
    field, probe = "Phi" if problem == CART else "u", PROBES[problem]
    expected = pdeml(problem, options, probe=probe, output="cpu", status=None)
    actual = pdeml(problem, f"{options} -device cuda", ranks=ranks, probe=probe, status=expected.status)
    assert (expected.summary["device"], actual.summary["device"]) == ("cpu", "cuda")
    assert actual.summary["iterations"] == expected.summary["iterations"] > 0
    assert actual.summary["loss"] == pytest.approx(expected.summary["loss"], rel=10 * tolerance)
    assert actual.probed[field] == pytest.approx(expected.probed[field], rel=tolerance)


@pytest.mark.parametrize(
    ("problem", "options"),
    [(BAR, f"{CLASSIC} -train_refine_steps 0"), (CART, "-train_recipe classic -net_quadratic_rank 1")],
    ids=["pinn", "hjb"],
)
def test_adam_continues_from_a_checkpoint_of_its_moments(pdeml, problem, options):
    take_single_steps(pdeml, problem, f"{options} -device cuda", 1)
    assert_restart_is_exact(pdeml, problem, f"{options} -device cuda")


def test_a_result_from_a_gpu_loads_without_one(pdeml, emulate):
    trained = pdeml(CART, "-device auto -device_tf32 -device_memory 0.01", probe=PROBES[CART], status=None)
    assert "device     cuda: emulated GPU 0" in trained.stdout
    emulate("GPUS", 0)
    loaded = pdeml(None, "-load result.h5", probe=PROBES[CART], output="again")
    assert list(loaded.probed["Phi"]) == list(trained.probed["Phi"])


@pytest.mark.parametrize(
    ("name", "value", "ranks", "reason"),
    [("GPUS", 0, 1, "no device"), ("MAJOR", 7, 1, "needs 8.0"), ("BUSY_GPU", 1, 2, "the device is busy")],
)
def test_an_unusable_gpu_is_rejected_or_skipped(pdeml, emulate, name, value, ranks, reason):
    emulate("GPUS", 2)
    emulate(name, value)
    assert reason in pdeml(BAR, "-device cuda", ranks=ranks, status=2).stderr
    chosen = pdeml(BAR, "-device auto -check", ranks=ranks).stdout
    assert "device     cpu: " in chosen and reason in chosen


NETWORK = "-method pinn -net_layers 1 -net_width 3 -output_grid 3 -train_points 40 -train_refine_steps 3"
FEATURES = {
    "table": """
        -domain "x = 0..1"
        -table "k(s) = table.csv"
        -equation "k(u)*u_xx = k(x)"
        -boundary "all: u = x"
    """,
    "shape": """
        -domain "x = -1..1, y = -1..1"
        -region "x^2 + y^2 < 1"
        -equation "lap(u) = 1"
        -boundary "all: dn(u) + u = x"
    """,
    "mesh": """
        -domain "x = 0..1, y = 0..1"
        -mesh square.msh
        -equation "lap(u) = 1"
        -boundary "all: u = x"
    """,
    "data-and-unknown": """
        -domain "x = 0..1"
        -unknown "a = 1"
        -data data.csv
        -equation "u_xx = a"
        -boundary "all: u = 0"
    """,
    "constraint": """
        -domain "x = 0..1"
        -unknown "E = 8"
        -equation "-u_xx = E*u"
        -boundary "all: u = 0"
        -constraint "integral(u^2) = 1"
        -guess "u = 5*x*(1 - x)"
    """,
    "interface": """
        -domain "x = 0..1"
        -let "k = if(x < 0.5, 1, 4)"
        -equation "div(k*grad(u)) = 1"
        -boundary "all: u = x"
    """,
}
SQUARE_MESH = """$MeshFormat
2.2 0 8
$EndMeshFormat
$Nodes
4
1 0 0 0
2 1 0 0
3 0.8 1 0
4 0 1 0
$EndNodes
$Elements
2
1 2 2 1 1 1 2 3
2 2 2 1 1 1 3 4
$EndElements
"""


@pytest.mark.parametrize(
    ("feature", "options"),
    [*((name, "") for name in FEATURES), ("shape", f"{CLASSIC} -train_refine_steps 0")],
    ids=[*FEATURES, "shape-adam"],
)
def test_every_kind_of_problem_trains_alike_on_both_devices(pdeml, feature, options):
    (pdeml.directory / "table.csv").write_text("s,k\n0,1\n0.3,1.2\n0.5,2\n1,4\n")
    (pdeml.directory / "data.csv").write_text("x,u\n0.2,-0.16\n0.5,-0.25\n0.7,-0.21\n")
    (pdeml.directory / "square.msh").write_text(SQUARE_MESH)
    problem = FEATURES[feature] + NETWORK
    probe = {"x": [0.2, 0.7]} | ({"y": [0.1, 0.4]} if feature in ("shape", "mesh") else {})
    expected = pdeml(problem, options, probe=probe, output="cpu", status=None)
    actual = pdeml(problem, f"{options} -device cuda", probe=probe, status=expected.status)
    assert actual.summary["device"] == "cuda"
    assert actual.summary["iterations"] == expected.summary["iterations"] > 0
    assert actual.probed["u"] == pytest.approx(expected.probed["u"], rel=1e-6)


def test_a_rollback_within_a_burst_of_steps_matches_the_cpu(pdeml):
    options = f"{CLASSIC.replace('steps 5', 'steps 40')} -train_refine_steps 0 -train_descent sgd -train_rate 2"
    expected = pdeml(BAR, options, probe=PROBES[BAR], output="cpu", status=None)
    actual = pdeml(BAR, f"{options} -device cuda", probe=PROBES[BAR], status=expected.status)
    rollbacks = [[line for line in run.stdout.splitlines() if "diverged" in line] for run in (expected, actual)]
    assert rollbacks[1] == rollbacks[0] != []
    assert actual.probed["u"] == pytest.approx(expected.probed["u"], rel=1e-6)


def test_a_gpu_that_is_newer_than_nvrtc_runs_ptx(pdeml, emulate):
    emulate("MAJOR", 20)
    assert pdeml(BAR, f"{CLASSIC} -train_refine_steps 0 -device cuda", status=None).summary["iterations"] == 5


@pytest.mark.parametrize(
    ("problem", "kernel"), [(BAR, "evaluate_residuals"), (CART, "multiply_tapes")], ids=["pinn", "hjb"]
)
def test_a_gpu_that_computes_wrongly_is_stopped(pdeml, emulate, problem, kernel):
    emulate("SKIPPED_KERNEL", kernel)
    result = pdeml(problem, "-device cuda", status=1, timeout=60)
    assert "differs from the CPU's" in result.stderr
    assert not result.path("h5").exists()


def test_a_batch_and_a_jacobian_that_do_not_fit_are_split(pdeml, emulate):
    """The Jacobian has 20,000 rows of 16 doubles, which is 2.6 MB."""
    options = f"{CLASSIC.replace('30', '9000').replace('steps 5', 'steps 1')} -tao_type lm -train_refine_points 20000"
    options += " -train_refine_steps 1"
    expected = pdeml(BAR, options, output="cpu", status=None)
    emulate("MEGABYTES", 35)  # of which cuBLAS takes 33.6
    actual = pdeml(BAR, f"{options} -device cuda", status=expected.status)
    assert actual.summary["iterations"] == 2
    assert actual.summary["loss"] == pytest.approx(expected.summary["loss"], rel=1e-7)
