"""Levenberg-Marquardt in PINNs: its accuracy, its forms of the normal equations, and the growth of the networks."""

import platform
from pathlib import Path

import numpy as np
import pytest

BAR = """
-domain "x = 0..1"
-equation "-u_xx = pi^2*sin(pi*x)"
-boundary "all: u = 0"
-exact "u = sin(pi*x)"
-method pinn -pinn_estimate false -output_grid 17
"""
BURGERS = """
-domain "x = -1..1"
-time "t = 0..1"
-equation "u_t + u*u_x = 0.3*u_xx"
-initial "u = -sin(pi*x)"
-boundary "all: u = 0"
-method pinn -pinn_estimate false -output_grid 5 -output_times 2
"""
PROBE = {"x": [-0.6, 0.1, 0.8], "t": [0.9, 0.3, 0.5]}
# Two hidden layers of 32 have 1,217 weights, enough for a distributed matrix.
WIDE = "-net_layers 2 -net_width 32 -train_refine_steps 3"
HAS_AVX2 = platform.machine() == "x86_64" and " avx2 " in Path("/proc/cpuinfo").read_text()
# Gives odd and even ranks different kernels of OpenBLAS, which round differently.
UNLIKE_BLAS = [
    "bash",
    "-c",
    'types=(Haswell Sandybridge); OPENBLAS_CORETYPE=${types[OMPI_COMM_WORLD_RANK % 2]} exec "$@"',
    "bash",
]


def test_the_residual_falls_below_the_rounding_limit_of_the_normal_equations(pdeml):
    """Without deflation the loss stagnates near 1e-15."""
    result = pdeml(BURGERS, "-net_width 10 -train_refine_steps 60 -tolerance 1e-14", status=3)
    assert result.summary["loss"] < 2e-17


@pytest.mark.parametrize("point_count", [1500, 1100, 300], ids=["columns", "distributed-rows", "rows"])
def test_steps_do_not_depend_on_ranks_or_memory(pdeml, point_count):
    """The small memory holds the Gram matrix, but not the whole Jacobian."""
    options = f"{WIDE} -train_points {point_count}"
    expected = pdeml(BURGERS, options, probe=PROBE, status=3).probed["u"]
    small_memory = {1500: 0.04, 1100: 0.038, 300: 0.005}[point_count]
    for extra, ranks in [("", 3), (f"-pinn_memory {small_memory}", 1)]:
        actual = pdeml(BURGERS, f"{options} {extra}", ranks=ranks, probe=PROBE, status=3).probed["u"]
        np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_few_residuals_allow_20000_weights(pdeml):
    result = pdeml(BAR, "-net_layers 3 -net_width 100 -train_points 60 -train_refine_steps 30 -pinn_memory 0.1")
    assert result.summary["unknowns"] > 20000
    assert result.max_error < 1e-6


def test_a_matrix_that_does_not_fit_is_rejected(pdeml):
    assert "larger -pinn_memory" in pdeml(BURGERS, f"{WIDE} -pinn_memory 0.01", status=2).stderr


@pytest.mark.skipif(not HAS_AVX2, reason="the kernels for Haswell need AVX2")
@pytest.mark.parametrize("seed", range(4))
def test_ranks_with_unlike_blas_take_the_same_branches(pdeml, seed):
    """Near the rounding limit, whether a factorisation succeeds and a step is accepted depends on the kernels."""
    options = f"-net_layers 1 -net_width 12 -train_refine_steps 150 -tolerance 1e-15 -seed {seed}"
    assert pdeml(BAR, options, ranks=2, wrapper=UNLIKE_BLAS, status=None, timeout=60).max_error < 1e-10


def test_networks_grow_until_the_memory_limit(pdeml):
    """With two layers, the normal equations fit in 0.001 GB at a width of 10 (161 weights), but not at 12 (217)."""
    options = "-net_layers 2 -train_refine_steps 150 -tolerance 1e-14"
    limited = pdeml(BURGERS, f"{options} -pinn_memory 0.001", status=3)
    unlimited = pdeml(BURGERS, options, status=3, output="unlimited")
    assert limited.summary["unknowns"] == 161
    assert unlimited.summary["unknowns"] > 161


def test_growth_ends_when_it_no_longer_helps(pdeml):
    """No small network resolves the ripple. Widths 8, 10, 12 and 14 have 97, 141, 193 and 253 weights."""
    result = pdeml(BAR.replace('sin(pi*x)"', 'sin(pi*x) + sin(5000*x)/100"', 1), "-net_layers 2")
    assert result.summary["unknowns"] == 253
