"""The files of `make install`, used from outside the checkout after the prefix has been moved."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from conftest import ENVIRONMENT, PROGRAM


def run_command(*command, cwd=None, **variables):
    process = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True, timeout=200)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    run_command("cmake", "--install", PROGRAM.parent, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved")


def build_example(prefix, name, directory):
    """Compile with the flags of pdeml's own build, which may enable a sanitizer."""
    build_flags = re.search("^CMAKE_C_FLAGS:STRING=(.*)", (PROGRAM.parent / "CMakeCache.txt").read_text(), re.M)[1]
    flags = run_command("pkg-config", "--cflags", "--libs", "pdeml", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    source = prefix / f"share/pdeml/examples/{name}.c"
    run_command(
        "mpicc",
        "-std=c99",
        "-Wall",
        "-Wpedantic",
        "-Werror",
        source,
        *shlex.split(f"{build_flags} {flags}"),
        "-o",
        directory / name,
    )
    return directory / name


@pytest.mark.parametrize("name", ["pdeml", "libpdeml.so"])
def test_the_runpath_of_the_build_tree_has_no_relative_entry(name):
    """The loader resolves an empty or relative entry against the working directory."""
    runpaths = re.findall(
        r"Library r(?:un)?path: \[(.*)\]", run_command("readelf", "--dynamic", PROGRAM.with_name(name))
    )
    entries = [entry for runpath in runpaths for entry in runpath.split(":")]
    assert [entry for entry in entries if not entry.startswith(("/", "$ORIGIN"))] == []


def test_libraries_in_the_working_directory_are_not_loaded(tmp_path):
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", run_command("readelf", "--dynamic", PROGRAM))
    assert libraries
    for name in libraries:
        (tmp_path / name).touch()
    assert run_command(PROGRAM, "-version", cwd=tmp_path).startswith("pdeml ")


def test_the_library_exports_its_header_and_no_more(prefix):
    exported = run_command("nm", "--dynamic", "--defined-only", "--just-symbols", prefix / "lib/libpdeml.so").split()
    declared = re.findall(r"\b(pdeml_\w+)\(", (prefix / "include/pdeml.h").read_text())
    assert sorted(name for name in exported if not name.startswith("_")) == sorted(declared)


def test_a_program_solves_what_the_installed_pdeml_solves(prefix, tmp_path):
    burgers = prefix / "share/pdeml/inputs/burgers.petsc"
    printed = run_command(
        "mpirun", "-n", "2", build_example(prefix, "sweep", tmp_path), burgers, "0.1", "0.05", cwd=tmp_path
    )
    assert [path.name for path in tmp_path.iterdir()] == ["sweep"]
    (tmp_path / "point.csv").write_text("x,t\n0.5,0.75\n")
    run_command(prefix / "bin/pdeml", "-opt", burgers, "-let", "nu = 0.05", "-probe", "point.csv", cwd=tmp_path)
    expected = np.loadtxt(tmp_path / "outputs/burgers.csv", delimiter=",", skiprows=1)[-1]
    first, second = map(float, re.findall(r": u = (\S+),", printed))
    assert second == pytest.approx(expected, abs=1e-5)
    assert abs(first - second) > 1e-3


def test_a_program_evaluates_a_stored_feedback_law(prefix, tmp_path):
    problem = prefix / "share/pdeml/inputs/trajectory2d.petsc"
    run_command(prefix / "bin/pdeml", "-opt", problem, "-train_steps", "1000", "-hjb_judge_paths", "64", cwd=tmp_path)
    path = np.loadtxt(
        run_command(build_example(prefix, "controller", tmp_path), tmp_path / "outputs/trajectory2d.h5").splitlines()
    )
    assert np.hypot(*(path[-1, 1:] - 1.5)) < 0.2, "it ends at the target"
    assert np.hypot(*path[:, 1:].T).min() > 0.7, "it goes around the hill"


def test_the_installed_scripts_find_the_installed_program(prefix, tmp_path):
    shared = prefix / "share/pdeml"
    run_command(prefix / "bin/pdeml", "-opt", shared / "inputs/poisson-smooth.petsc", "-output", "a", cwd=tmp_path)
    script = [sys.executable, shared / "postproc/compare_runs.py", "a.h5", "a.h5", "-o", "a.png"]
    assert "| a.h5 | u | same |" in run_command("env", "--unset=PDEML_PROGRAM", *script, cwd=tmp_path)
    site = run_command(
        "bash", "-c", '. "$PDEML_JOBS/site.sh" && realpath "$PDEML"', PDEML_JOBS=str(shared / "jobscripts")
    )
    assert site.strip() == str(prefix / "bin/pdeml")
