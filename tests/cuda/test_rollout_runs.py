"""Whole hjb runs with -device cuda on the emulation: tables, rollback, and restarts between runs of steps."""

import pytest
from restart_helpers import assert_restart_is_exact, take_single_steps

PROBLEM = """
-time "t = 0..1"
-state "x"
-control "a"
-noise "0.5"
-terminal_cost "log(1 + x^2)"
-start "1"
-start_variance "0.2"
-net_layers 1 -net_width 4 -hjb_paths 3 -hjb_time_steps 3 -precision double -train_check_interval 1
-hjb_judge_paths 4 -output_grid 2 -output_times 1
"""
LINEAR = PROBLEM + '-dynamics "x_t = a"\n'
PROBE = {"x": [0.2, 0.7], "t": [0, 0.5]}
TOLERANCE = 1e-4  # the devices round the single-precision noise differently


def assert_devices_agree(pdeml, problem, options):
    expected = pdeml(problem, options, probe=PROBE, output="cpu", status=None)
    actual = pdeml(problem, f"{options} -device cuda", probe=PROBE, status=expected.status)
    assert actual.summary["device"] == "cuda"
    assert actual.summary["iterations"] == expected.summary["iterations"] > 0
    assert actual.probed["Phi"] == pytest.approx(expected.probed["Phi"], rel=TOLERANCE)
    return actual


@pytest.mark.parametrize("cost", ["f(x)", "sum(i = 1..40, f(x/i)/i^2)"], ids=["compiled", "scheduled"])
def test_a_cost_may_read_a_table(pdeml, cost):
    (pdeml.directory / "cost.csv").write_text("x,f\n-9,3\n0,1\n0.5,2\n1,4\n9,0\n")
    problem = LINEAR + f'-table "f(x) = cost.csv"\n-running_cost "a^2 + {cost}"\n'
    assert_devices_agree(pdeml, problem, "-train_recipe classic -train_steps 4")


def test_both_devices_roll_back_at_the_same_steps(pdeml):
    problem = PROBLEM + '-dynamics "x_t = a + if(x > 1.7, 1e20, 0)"\n-running_cost "a^2"\n'
    result = assert_devices_agree(pdeml, problem, "-train_recipe classic -train_rate 0.01 -train_steps 200")
    assert "paths diverge" in result.stderr
    assert 6 < result.summary["iterations"] < 200  # six rollbacks, with valid steps between them


def test_a_restart_with_clipping_is_exact(pdeml):
    problem, options = LINEAR + '-running_cost "a^2 + sin(3*x)"\n', "-train_steps 12 -device cuda"
    take_single_steps(pdeml, problem, options, 3)
    assert_restart_is_exact(pdeml, problem, options)
