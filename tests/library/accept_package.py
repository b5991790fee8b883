"""The .deb, built from a fresh clone of the last commit and run on older processors. It takes minutes."""

import json
import platform
import shutil
import subprocess

import pytest
from conftest import ENVIRONMENT, ROOT

RUNS = {
    "spline": ("poisson-smooth", "-tolerance 1e-6", 1e-6),
    "fem": ("poisson-smooth", "-method fem -tolerance 1e-4", 1e-4),
    "pinn": ("poisson-smooth", "-method pinn -net_layers 2 -net_width 8 -train_refine_steps 15", 1e-2),
}
# The directory of the library copy that each processor must load. OpenBLAS would take AMD's qemu64 to have 3DNow.
PROCESSORS = {"qemu64,vendor=GenuineIntel": "lib", "Haswell": "x86-64-v3"}


@pytest.fixture(scope="module")
def usr_directory(tmp_path_factory):
    clone, root = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("root")
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    subprocess.run(["make", "package"], cwd=clone, check=True)
    (package,) = clone.glob("build-package/*.deb")
    subprocess.run(["apt-get", "--simulate", "install", package], check=True)
    subprocess.run(["dpkg", "--extract", package, root], check=True)
    shutil.rmtree(clone)
    return root / "usr"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulated processors are x86-64")
@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("method", RUNS)
def test_the_package_runs_on_an_older_processor(usr_directory, tmp_path, processor, method):
    name, options, error = RUNS[method]
    emulator = ["qemu-x86_64", "-cpu", processor, "-E", "LD_DEBUG=libs", "-U", "OPENBLAS_CORETYPE"]
    problem = ["-opt", usr_directory / f"share/pdeml/inputs/{name}.petsc", *options.split(), "-output", "result"]
    process = subprocess.run(
        [*emulator, usr_directory / "bin/pdeml", *problem],
        cwd=tmp_path,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert process.returncode in (0, 3), process.stderr[-2000:]
    (library_line,) = (line for line in process.stderr.splitlines() if "calling init" in line and "libpdeml" in line)
    assert library_line.endswith(f"/{PROCESSORS[processor]}/libpdeml.so.0")
    assert json.loads((tmp_path / "result.json").read_text())["errors"]["u"] < error
