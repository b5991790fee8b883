"""The real NVRTC accepts the program of every shipped input that a network can solve.

A kernel takes it seconds, so the benchmarks' become machine code here and the rest pass its front end alone.
With PDEML_COMPILE_ALL set, all become machine code.
"""

import ctypes
import functools
import os
import re
from pathlib import Path

import pytest
from conftest import ENVIRONMENT, ROOT

OTHER_METHOD = re.compile(r"^-(method\s+(spline|fem)|spline_|fem_)", re.MULTILINE)
INPUTS = [path for path in sorted((ROOT / "inputs").rglob("*.petsc")) if not OTHER_METHOD.search(path.read_text())]
BENCHMARKS = [path.stem for path in INPUTS if path.parent.name == "bench"]


@functools.cache
def run_compiler(source, extra_options):
    """Assert that a saved source compiles with the options in its last line, and return the log."""
    nvrtc, program, size = ctypes.CDLL(os.environ["PDEML_NVRTC"]), ctypes.c_void_p(), ctypes.c_size_t()
    options = source.decode().splitlines()[-1].split()[1:]
    words = [word.encode() for word in (f"-I{ROOT}", f"-I{ROOT}/src", *options, *extra_options)]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"problem.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
    return log.value.decode()


def generate_sources(pdeml, monkeypatch, path, options):
    """Return the sources with which a solve on an H100 starts. Skips an input that the method rejects on any device."""
    monkeypatch.setitem(ENVIRONMENT, "PDEML_EMULATED_SOURCE", str(pdeml.directory))
    monkeypatch.setitem(ENVIRONMENT, "PDEML_EMULATED_MULTIPROCESSORS", "132")
    result = pdeml(path, f"{options} -device cuda", status=None)
    if result.status == 2:
        assert pdeml(path, f"{options} -check", status=2).stderr == result.stderr
        pytest.skip(result.stderr)
    assert "the source was saved" in result.stderr
    return [source.read_bytes() for source in pdeml.directory.glob("*.cu")]


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: str(path.relative_to(ROOT / "inputs")))
def test_shipped_input_compiles(pdeml, monkeypatch, path):
    is_control = re.search(r"^-state\s", path.read_text(), re.MULTILINE)
    checks_syntax_only = "PDEML_COMPILE_ALL" not in os.environ
    for source in generate_sources(pdeml, monkeypatch, path, "-method hjb" if is_control else "-method pinn"):
        run_compiler(source, ("--fdevice-syntax-only",) if checks_syntax_only else ())


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_kernels_spill_no_registers(pdeml, monkeypatch, name, precision):
    sources = generate_sources(pdeml, monkeypatch, ROOT / f"inputs/bench/{name}.petsc", f"-precision {precision}")
    logs = "".join(run_compiler(source, ("--ptxas-options=-v",)) for source in sources)
    assert name.startswith("hjb") or b"#define COMPUTES_JACOBIAN 0" in sources[0]
    assert set(re.findall(r"(\d+) bytes spill", logs)) == {"0"}, logs


@pytest.mark.parametrize(
    ("name", "major", "precision"),
    [("pinn-burgers", 8, "single"), ("hjb-trajectory2d", 8, "double"), ("hjb-trajectory2d", 9, "single")],
)
def test_the_program_gets_machine_code_from_nvrtc(pdeml, monkeypatch, name, major, precision):
    """The emulation finds the kernels in it, and stops when it is to run one."""
    directories = [
        directory for directory in ENVIRONMENT["LD_LIBRARY_PATH"].split(":") if Path(directory).name != "compiler"
    ]
    monkeypatch.setitem(ENVIRONMENT, "LD_LIBRARY_PATH", ":".join(directories))
    monkeypatch.setitem(ENVIRONMENT, "PDEML_EMULATED_MAJOR", str(major))
    result = pdeml(ROOT / f"inputs/bench/{name}.petsc", f"-device cuda -precision {precision}", status=1)
    assert "machine code cannot be launched" in result.stderr
