"""The job scripts, submitted to a real SLURM on the loopback of a private network namespace."""

import csv
import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import ENVIRONMENT, PROGRAM, ROOT

UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
REQUIRED_COMMANDS = ["unshare", "ip", "munged", "slurmctld", "slurmd", "sbatch"]
HEAT = """
-domain   "x = 0..1"
-time     "t = 0..0.2"
-let      "k = 1"
-equation "u_t = k*u_xx"
-initial  "u = sin(pi*x)"
-boundary "all: u = 0"
-exact    "u = exp(-k*pi^2*t)*sin(pi*x)"
"""
# The requeued job is signalled as it would be near its time limit.
SUBMISSIONS = """
submit cpu --ntasks=2 -- -opt heat.petsc -output 'two ranks'
submit sweep --ntasks=1 -- sweep k '0.5 1/4' -opt heat.petsc
submit scaling --ntasks=2 -- scaling -opt heat.petsc
long=$(submit requeue --ntasks=1 --parsable -- long -opt heat.petsc -method fem -fem_cells 4 -fem_degree 6 \
  -fem_steps 400 -fem_estimate false -checkpoint_interval 0)
until [[ -f long.checkpoint.h5 ]]; do sleep 0.05; done
scancel --signal=USR1 "$long"
while [[ -n $(squeue --noheader) ]]; do sleep 0.3; done
scontrol --oneliner show job >jobs.txt
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    if missing := [name for name in REQUIRED_COMMANDS if not shutil.which(name)]:
        pytest.skip(f"this host lacks {', '.join(missing)}")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot make a network namespace")
    directory = tmp_path_factory.mktemp("jobs")
    (directory / "heat.petsc").write_text(HEAT)
    site = (ROOT / "jobscripts/site.sh").read_text() + f"PDEML={shlex.quote(str(PROGRAM))}\nCPU_PARTITION=test\n"
    (directory / "site.sh").write_text(site)
    environment = {name: value for name, value in ENVIRONMENT.items() if not name.startswith(("SLURM", "SBATCH"))}
    environment |= {"PDEML_SITE": str(directory / "site.sh"), "PATH": f"{ROOT / 'jobscripts'}:{environment['PATH']}"}
    # The paths of sockets must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as slurm_directory:
        command = [*UNSHARE, Path(__file__).with_name("one-node"), slurm_directory, "bash", "-ec", SUBMISSIONS]
        subprocess.run(command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, timeout=240, check=True)
    return directory


def read_summary(directory, output_prefix):
    return json.loads((directory / f"{output_prefix}.json").read_text())


def test_every_job_completes(directory):
    jobs = (directory / "jobs.txt").read_text().splitlines()
    logs = "".join(path.read_text() for path in directory.glob("*.log"))
    assert ["JobState=COMPLETED" in job for job in jobs] == [True] * 5, logs


def test_the_cpu_job_runs_on_its_tasks(directory):
    assert read_summary(directory, "two ranks")["ranks"] == 2
    assert read_summary(directory, "two ranks")["errors"]["u"] < 1e-6


def test_the_sweep_solves_for_each_value(directory):
    summaries = [read_summary(directory, f"sweep/k={value}") for value in ("0.5", "1_over_4")]
    assert [summary["constants"]["k"] for summary in summaries] == [0.5, 0.25]


def test_the_scaling_study_has_a_row_for_each_count(directory):
    rows = list(csv.DictReader((directory / "scaling/scaling.csv").read_text().splitlines()))
    assert [row["ranks"] for row in rows] == ["1", "2"]
    assert float(rows[1]["seconds"]) == pytest.approx(read_summary(directory, "scaling/ranks-2")["seconds"], rel=1e-3)


def test_the_long_job_requeues_itself_and_finishes(directory):
    (job,) = (line for line in (directory / "jobs.txt").read_text().splitlines() if "JobName=pdeml-long" in line)
    assert "Restarts=1" in job
    assert "400 steps" in read_summary(directory, "long")["model"]
    assert read_summary(directory, "long")["errors"]["u"] < 1e-6
    assert not (directory / "long.checkpoint.h5").exists()
