"""The files of a result, the -output_ options and -load."""

import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from conftest import ENVIRONMENT, PROGRAM
from polynomials import BLOCK, HEATED_PLATE, LINE, PLATE, block, heated_plate, plate

POINTS = {"x": [0, 0.3, 2], "y": [-1, 0.1, 0.5], "t": [1, 1.5, 2]}


def read_result_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("result*")}


@pytest.mark.parametrize("ranks", [1, 3])
def test_samples_match_the_stored_grid(pdeml, ranks):
    result = pdeml(HEATED_PLATE, '-output_grid 301,250 -output_times 2,1.25 -exact "u = U + x"', ranks=ranks)
    with h5py.File(result.path("h5")) as file:
        np.testing.assert_array_equal(file["grid/t"], [1.25, 2])
        np.testing.assert_allclose(file["grid/y"], np.linspace(-1, 0.5, 250), atol=1e-15)
        x, y = np.meshgrid(file["grid/x"], file["grid/y"])
        assert x.shape == (250, 301)
        for index, t in enumerate(file["grid/t"]):
            np.testing.assert_allclose(file[f"fields/u/{index}"], heated_plate(x, y, t), atol=1e-8)
            np.testing.assert_allclose(file[f"errors/u/{index}"], -x, atol=1e-8)


def test_the_residual_is_that_of_the_model(pdeml):
    result = pdeml(LINE, '-equation "u_xx = exp(x)" -output_grid 3001')
    with h5py.File(result.path("h5")) as file:
        x, u, residual = (file[name][:] for name in ("grid/x", "fields/u/0", "residuals/1/0"))
    assert abs(residual).max() > 0.05
    np.testing.assert_allclose(residual[1:-1], np.diff(u, 2) / 1e-6 - np.exp(x[1:-1]), atol=2e-3)


def test_a_slice_and_the_last_time(pdeml):
    with h5py.File(pdeml(BLOCK, '-output_slice "y = 0.25" -output_grid 4,3').path("h5")) as file:
        x, z = np.meshgrid(np.linspace(0, 2, 4), np.linspace(3, 4, 3))
        np.testing.assert_allclose(file["fields/u/0"], block(x, 0.25, z), atol=1e-9)
    with h5py.File(pdeml(HEATED_PLATE, "-output_times 1").path("h5")) as file:
        assert list(file["grid/t"]) == [2]


def test_the_summary_has_every_key_and_the_errors_are_l2_norms(pdeml):
    """u = x^3 on -1..2 has the mean square 129/21, and x^3 + x has 129/21 + 22/5 + 1."""
    options = '-fields "u, v, w" -equation "u_xx = 6*x, v = u, w = 1" -exact "u = x^3 + x, v = 0, w = sqrt(x)"'
    summary = pdeml(LINE, options, ranks=2).summary
    keys = "method converged ranks device unknowns iterations seconds ms_per_gradient ms_per_step loss"
    assert set(keys.split()) | {"error_estimate", "errors", "constants", "reports", "identified"} <= set(summary)
    assert (summary["method"], summary["converged"], summary["ranks"]) == ("spline", True, 2)
    assert summary["errors"] == {
        "u": pytest.approx((129 / 21 + 22 / 5 + 1) ** -0.5),
        "v": pytest.approx((129 / 21) ** 0.5),
        "w": None,
    }


def test_an_unfinished_solve_is_written_with_its_reason(pdeml):
    result = pdeml(PLATE, "-tao_type lmvm -tao_max_it 2", ranks=3, status=3)
    assert not result.summary["converged"]
    assert result.stderr == f"pdeml: unfinished: {result.summary['reason']}\n"
    assert result.path("h5").exists() and result.path("xdmf").exists()


def test_load_gives_the_same_model_on_other_ranks(pdeml):
    solved = pdeml(HEATED_PLATE, '-windows 2 -let "U = 9 + x^4 + 2*y^2*t"', ranks=3, probe=POINTS, output="first")
    (pdeml.directory / "input.petsc").unlink()
    probed = pdeml(None, "-load first.h5", ranks=2, probe=POINTS)
    assert list(read_result_files(pdeml.directory)) == ["result.csv"]
    np.testing.assert_allclose(probed.probed["u"], solved.probed["u"], rtol=1e-13)

    sampled = pdeml(None, "-load first.h5 -output_grid 2,3 -output_times 3", output="second")
    assert sampled.summary == solved.summary
    with h5py.File(sampled.path("h5")) as new, h5py.File(solved.path("h5")) as old:
        assert new["fields/u/2"][-1, -1] == pytest.approx(solved.probed["u"][-1], rel=1e-13)
        assert new["errors/u/2"][-1, -1] == pytest.approx(old["errors/u/20"][-1, -1], abs=1e-12)
        for column in old["history/columns"][()].decode().split(","):
            assert len(old["history"][column]) > 0
            np.testing.assert_array_equal(new["history"][column], old["history"][column])
    reloaded = pdeml(None, "-load second.h5", probe=POINTS)
    np.testing.assert_allclose(reloaded.probed["u"], solved.probed["u"], rtol=1e-13)


def test_a_solve_that_fails_leaves_the_earlier_result(pdeml):
    pdeml(PLATE, probe={"x": [1], "y": [0]})
    before = read_result_files(pdeml.directory)
    failed = pdeml(PLATE, '-equation "lap(u) = sqrt(u - 100)"', ranks=3, probe={"x": [2], "y": [0]}, status=1)
    assert failed.stderr.count("\n") == 1 and "sqrt(u - 100)" in failed.stderr and "x = " in failed.stderr
    assert read_result_files(pdeml.directory) == before


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))


@pytest.mark.parametrize("launcher", [[], ["mpirun", "-n", "3"]], ids=["alone", "three ranks"])
def test_a_write_that_fails_leaves_the_earlier_result(pdeml, launcher):
    pdeml(PLATE)
    before = read_result_files(pdeml.directory)
    command = [*launcher, PROGRAM, "-opt", "input.petsc", "-output", "result", "-output_grid", "1200"]
    failed = subprocess.run(
        command, cwd=pdeml.directory, env=ENVIRONMENT, preexec_fn=limit_file_size, capture_output=True, text=True
    )
    assert (failed.returncode, failed.stderr) == (1, "pdeml: cannot write the HDF5 file: File too large\n")
    assert read_result_files(pdeml.directory) == before


def test_an_error_on_some_ranks_ends_all_with_one_message(pdeml):
    """As on a cluster where only the first node sees the file."""
    pdeml(PLATE, output="first")
    (pdeml.directory / "elsewhere").mkdir()
    load = [PROGRAM, "-load", "first.h5", "-output", "result"]
    command = ["mpirun", "-n", "1", *load, ":", "-n", "2", "-wdir", pdeml.directory / "elsewhere", *load]
    failed = subprocess.run(command, cwd=pdeml.directory, env=ENVIRONMENT, capture_output=True, text=True, timeout=60)
    assert failed.returncode == 2
    assert failed.stderr.count("pdeml: ") == 1 and "No such file" in failed.stderr
    assert not read_result_files(pdeml.directory)


def test_an_output_prefix_is_locked_only_while_its_run_is_alive(pdeml, inputs):
    pdeml(PLATE)
    earlier = pdeml.directory.joinpath("result.h5").read_bytes()
    with pdeml.start(["-opt", inputs / "burgers.petsc", "-tolerance", "1e-13", "-output", "result"]) as writer:
        try:
            while not (pdeml.directory / "result.h5.partial").exists():
                assert writer.poll() is None
                time.sleep(0.01)
            writer.send_signal(signal.SIGSTOP)
            assert "another run is writing result" in pdeml(PLATE, status=2).stderr
            assert (pdeml.directory / "result.h5.partial").exists()
        finally:
            writer.kill()
    assert pdeml.directory.joinpath("result.h5").read_bytes() == earlier

    with h5py.File(pdeml(PLATE, "-output_grid 2").path("h5")) as file:
        assert file["fields/u/0"][0, 1] == pytest.approx(plate(2, -1))
    assert sorted(read_result_files(pdeml.directory)) == ["result.h5", "result.json", "result.xdmf"]


def test_the_summary_lists_the_constants_as_overridden(pdeml):
    problem = "-time t = 0..1\n-let k = 1, half = k/2, g = k*t\n-equation u_t = half + g\n-initial u = 0\n"
    assert pdeml(problem, '-let "k = 3"').summary["constants"] == {"k": 3, "half": 1.5}
