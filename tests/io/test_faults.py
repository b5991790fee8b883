"""A fault leaves the earlier result and checkpoint intact, and the next run restarts from them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STRING = HERE / "stored/string.petsc"
POINTS = {"x": [0.5], "t": [0.25]}
SMALL = "-output_grid 3 -output_times 2"
# The first of these has no checkpoint to write before its result.
RESTART_OPTIONS = {"result": "-restart", "checkpoint": "-restart -checkpoint_interval 0"}
PAGE_BYTES = 4096


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def earlier_output(shared_pdeml):
    """The output directory of a solve that timed out after the first of its four steps."""
    directory = shared_pdeml(
        STRING, f"{SMALL} -walltime 0.001", probe=POINTS, output="out/result", status=3
    ).output_prefix.parent
    assert len(read_directory(directory)) == 5 and "result.checkpoint.h5" in read_directory(directory)
    return directory


@pytest.fixture
def output_directory(pdeml, earlier_output):
    return shutil.copytree(earlier_output, pdeml.directory / "out")


def restart_solve(pdeml, output_directory, options="-restart", **keywords):
    return pdeml(STRING, f"{SMALL} {options}", output=f"{output_directory}/result", **keywords)


def assert_single_error(result, message):
    assert result.stderr.count("\n") == 1 and message in result.stderr, result.stderr


def assert_restart_succeeds(pdeml, output_directory):
    assert restart_solve(pdeml, output_directory).summary["errors"]["u"] < 1e-10
    assert sorted(read_directory(output_directory)) == ["result.csv", "result.h5", "result.json", "result.xdmf"]


@pytest.fixture(scope="module")
def fault(tmp_path_factory):
    """fault(call, file, ...) returns the wrapper command that runs a program with that fault: see fault.c."""
    library = tmp_path_factory.mktemp("fault") / "fault.so"
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "fault.c", "-o", library], check=True)
    return lambda call, file, *variables: [
        "env",
        f"LD_PRELOAD={library}",
        f"FAULT_CALL={call}",
        f"FAULT_FILE={file}",
        *variables,
    ]


@pytest.mark.parametrize(
    ("writing", "call", "file"),
    [
        ("result", "pwrite", "result.h5.partial"),
        ("result", "rename", "result.h5.partial"),
        ("checkpoint", "pwrite", "result.checkpoint.h5.partial"),
        ("checkpoint", "rename", "result.checkpoint.h5.partial"),
    ],
)
def test_sigkill_during_a_write(pdeml, earlier_output, output_directory, fault, writing, call, file):
    restart_solve(pdeml, output_directory, RESTART_OPTIONS[writing], probe=POINTS, wrapper=fault(call, file), status=-9)
    remaining = read_directory(output_directory)
    assert remaining[file] and "result.pdeml-lock" in remaining
    assert read_directory(earlier_output).items() <= remaining.items()
    assert_restart_succeeds(pdeml, output_directory)


def test_sigkill_between_two_renames_leaves_whole_files_and_the_checkpoint(
    pdeml, earlier_output, output_directory, fault
):
    restart_solve(pdeml, output_directory, wrapper=fault("rename", "result.xdmf.partial"), status=-9)
    assert {name for name, _ in read_directory(earlier_output).items() - read_directory(output_directory).items()} == {
        "result.h5"
    }
    assert pdeml(None, "-load out/result.h5", probe={"x": [1], "t": [1]}).probed["u"] == pytest.approx(3)
    assert_restart_succeeds(pdeml, output_directory)


@pytest.mark.parametrize(("writing", "file"), [("result", "result.json"), ("checkpoint", "result.checkpoint.h5")])
def test_a_disk_that_is_found_full_only_when_it_is_flushed(
    pdeml, earlier_output, output_directory, fault, writing, file
):
    full = fault("fsync", f"{file}.partial", "FAULT_FULL=1")
    assert_single_error(
        restart_solve(pdeml, output_directory, RESTART_OPTIONS[writing], wrapper=full, status=1), "No space left"
    )
    assert read_directory(output_directory) == read_directory(earlier_output)


@pytest.fixture
def small_disk(pdeml, earlier_output):
    """A copy of that directory on a 4 MB tmpfs, in the mount namespace of a helper process."""
    mount = 'mount -t tmpfs -o size=4m small "$0" && echo mounted && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, pdeml.directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mount_process:
        if not mount_process.stdout.readline():
            pytest.skip("this user cannot make a mount namespace")
        yield shutil.copytree(earlier_output, Path(f"/proc/{mount_process.pid}/root{pdeml.directory}/out"))


def fill_disk(path, pages_left):
    path.write_bytes(b"")
    path.write_bytes(bytes((os.statvfs(path).f_bavail - pages_left) * PAGE_BYTES))


@pytest.mark.parametrize(("writing", "ranks"), [("result", 1), ("result", 2), ("checkpoint", 1)])
def test_a_full_disk(pdeml, earlier_output, small_disk, writing, ranks):
    """It fills up near the start of the file, and near its end, where HDF5 writes its metadata."""
    filler = small_disk.parent / "filler"
    size = (earlier_output / {"result": "result.h5", "checkpoint": "result.checkpoint.h5"}[writing]).stat().st_size
    for pages in (1, size // PAGE_BYTES - 1):
        fill_disk(filler, pages)
        assert_single_error(
            restart_solve(pdeml, small_disk, RESTART_OPTIONS[writing], ranks=ranks, status=1), "No space left"
        )
        assert read_directory(small_disk) == read_directory(earlier_output)
    filler.unlink()
    assert_restart_succeeds(pdeml, small_disk)


def test_a_disk_that_fills_among_the_samples_of_several_ranks(pdeml, earlier_output, small_disk):
    """The samples alone would fit: a field, its error and a residual, at two times."""
    pages = 3 * 2 * 50_000 * 8 // PAGE_BYTES + 1
    fill_disk(small_disk.parent / "filler", pages)
    assert_single_error(
        restart_solve(pdeml, small_disk, "-restart -output_grid 50000", ranks=2, status=1), "No space left"
    )
    assert read_directory(small_disk) == read_directory(earlier_output)


def test_a_disk_that_a_killed_run_has_filled(pdeml, small_disk):
    fill_disk(small_disk / "result.h5.partial", 0)
    assert_restart_succeeds(pdeml, small_disk)


@pytest.mark.parametrize("killed", [False, True], ids=["clean", "after a killed run"])
def test_a_read_only_directory_is_rejected_before_the_solve(pdeml, output_directory, fault, killed):
    if killed:
        restart_solve(pdeml, output_directory, wrapper=fault("pwrite", "result.h5.partial"), status=-9)
    before = read_directory(output_directory)
    output_directory.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    assert_single_error(
        restart_solve(pdeml, output_directory, wrapper=unprivileged, status=2),
        f"cannot write in {output_directory}: Permission denied",
    )
    assert read_directory(output_directory) == before
    output_directory.chmod(0o755)
    assert_restart_succeeds(pdeml, output_directory)


@pytest.mark.parametrize(
    ("problem", "options", "file", "byte_count"),
    [
        (None, "-load cut.h5", "cut.h5", -1),
        (STRING, "-restart -reference cut.h5", "cut.h5", 5000),
        (STRING, "-restart -table k(x)=cut.h5", "cut.h5", 0),
        (STRING, "-restart", "out/result.checkpoint.h5", -1),
    ],
    ids=["load", "reference", "table", "restart"],
)
def test_a_truncated_file(pdeml, output_directory, problem, options, file, byte_count):
    (pdeml.directory / file).write_bytes((output_directory / "result.checkpoint.h5").read_bytes()[:byte_count])
    before = read_directory(output_directory)
    assert_single_error(pdeml(problem, options, output="out/result", status=2), f"{file}: cannot open it as HDF5")
    assert read_directory(output_directory) == before
