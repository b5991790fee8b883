"""The command line, and input files in the encodings and layouts that editors write."""

import os
import pty
import subprocess
import termios
from xml.etree import ElementTree

import h5py
import pytest
from conftest import ENVIRONMENT, PROGRAM
from polynomials import PLATE

PLAIN = """\
-domain "x = 0..1"
-let "c = 3"
-equation "-u_xx = c"
-boundary "all: u = 0"
-spline_cells 3
"""

FILE_VARIANTS = {
    "crlf and a byte-order mark": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").encode(),
    "carriage returns, none at the end": PLAIN.replace("\n", "\r").rstrip(),
    "tabs and no-break spaces": PLAIN.replace(' "', '\t"').replace("s 3", "s\u00a03"),
    "single quotes": PLAIN.replace('"', "'"),
    "no quotes": PLAIN.replace('"', "").replace("\n", "  # it's a remark\n"),
    "one line": PLAIN.replace("\n", " "),
    "latin-1 in a comment that ends in a backslash": b"# Schr\xf6dinger \\\n" + PLAIN.encode(),
    "continued": PLAIN.replace("_xx = c", "_xx \\ \n  # aside\n = \\ # more\n c").replace("s 3", "s \\\n 3"),
    "the last option counts": "-spline_cells 9\n" + PLAIN,
}


@pytest.fixture(scope="module")
def description(shared_pdeml):
    text = shared_pdeml(PLAIN, "-check").stdout
    assert "-u_xx = 3" in text and "3 cells" in text
    return strip_memory_line(text)


def strip_memory_line(text):
    return text.split("memory")[0]


@pytest.mark.parametrize("text", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_encoding_and_layout_do_not_change_the_problem(pdeml, description, text):
    assert strip_memory_line(pdeml(text, "-check").stdout) == description


def test_the_command_line_overrides_the_file(pdeml):
    text = pdeml(PLAIN, '-check -let "c = 5" -spline_cells 7 -equation "-2*u_xx = c"').stdout
    assert "u_xx = 5" in text and "2*u_xx" in text and "7 cells" in text


def test_a_minus_sign_in_the_number_of_an_option(pdeml):
    result = pdeml(PLATE + "-output_slice y = \u22125e\u22121\n")
    with h5py.File(result.path("h5")) as file:
        assert list(file["grid/y"]) == [-0.5]


@pytest.mark.parametrize("name", ["<a> & \"b\" 'c' \\ \u00e9", "line\nbreak\x01", os.fsdecode(b"latin \xe9")])
def test_names_of_files_are_escaped(pdeml, name):
    result = pdeml(PLAIN, "-quiet", output=name)
    items = ElementTree.parse(result.path("xdmf")).findall(".//DataItem[@Format='HDF']")
    assert items and all((pdeml.directory / item.text.split(":")[0]).samefile(result.path("h5")) for item in items)
    compared = pdeml(PLAIN, ["-quiet", "-reference", f"{name}.h5"])
    assert compared.summary["reference"]["source"] == os.fsencode(f"{name}.h5").decode(errors="replace")


def test_check_writes_nothing(pdeml):
    pdeml(PLAIN, "-check", output=None)
    assert [path.name for path in pdeml.directory.iterdir()] == ["input.petsc"]


def test_paths_in_a_file_are_relative_to_it(pdeml):
    directory = pdeml.directory / "study"
    directory.mkdir()
    (directory / "at #1.csv").write_text("x\n0.5\n")
    (directory / "rod.petsc").write_text(PLAIN + '-probe "at #1.csv"\n-output runs/a#2  # kept\n')
    pdeml(directory / "rod.petsc", output=None)
    assert float((directory / "runs/a#2.csv").read_text().split(",")[-1]) == pytest.approx(3 / 8)


def test_the_default_output_prefix_is_the_name_of_the_input(pdeml):
    result = pdeml(PLAIN, output=None)
    assert sorted(path.name for path in (pdeml.directory / "outputs").iterdir()) == [
        "input.h5",
        "input.json",
        "input.xdmf",
    ]
    assert "outputs/input.xdmf" in result.stdout


def test_petsc_options_work_from_the_file_and_the_command_line(pdeml):
    result = pdeml(PLAIN + "-log_view\n", "-tao_monitor", ranks=2)
    assert "PdemlSolve" in result.stdout and "PdemlWrite" in result.stdout
    assert "Function value" in result.stdout
    assert result.stderr == ""


def test_a_late_petsc_option_that_stays_unused_gets_one_warning(pdeml):
    result = pdeml(PLAIN + "-mg_levels_ksp_type cg\n", "-quiet", ranks=3)
    assert result.stdout == ""
    assert result.stderr == "pdeml: warning: input.petsc:6:1: -mg_levels_ksp_type cg: this option had no effect\n"


def test_help_lists_the_options_of_pdeml_alone(pdeml):
    text = pdeml(None, "--help", output=None, ranks=2).stdout
    assert text.count("-walltime") == text.count("-output_grid") == 1
    assert "-malloc" not in text
    assert len(text.splitlines()) < 40
    for method, option in {
        "spline": "-spline_degree",
        "pinn": "-seed",
        "hjb": "-hjb_paths",
        "fem": "-fem_cells",
    }.items():
        assert option in pdeml(None, f"-help -method {method}", output=None).stdout


def test_a_result_records_its_version_and_input(pdeml):
    version = pdeml(None, "-version", output=None).stdout.split()[1]
    result = pdeml(PLATE, ["-output_slice", "y = 0"])
    with h5py.File(result.path("h5")) as file:
        assert file["version"][()].decode() == version == result.summary["version"]
        assert file["input/text"][()].decode() == PLATE
        assert file["input/command_line"][()].decode() == "-output_slice 'y = 0' -opt input.petsc -output result"


def test_progress_is_rewritten_in_place_on_a_terminal(pdeml, inputs):
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 40))
    command = [PROGRAM, "-opt", inputs / "burgers.petsc", "-tolerance", "1e-13"]
    with subprocess.Popen(command, cwd=pdeml.directory, env=ENVIRONMENT, stdout=terminal) as process:
        os.close(terminal)
        output = b""
        while output.count(b"\r") < 2:
            output += os.read(controller, 1000)
        process.kill()
    os.close(controller)
    lines = output.split(b"\x1b[K\r")[:2]
    assert all(0 < len(line) < 40 and b"\n" not in line for line in lines)
