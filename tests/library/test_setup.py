"""The toolchain check of scripts/setup, with mock compilers and CMake programs."""

import os
import subprocess

import pytest
from conftest import ROOT


def write_mock(path, version_line, gnuc_macro=""):
    path.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then echo "{version_line}"; else echo {gnuc_macro}; fi\n')
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("gcc_major", "cmake_version", "expected"),
    [
        (15, "4.4.0", ['needs GCC 16 or later, but cc is "gcc 15.1"']),
        (16, "4.3.9", ['needs CMake 4.4 or later, but cmake is "cmake version 4.3.9"']),
        (9, "4.10.1", ["needs GCC 16"]),
        (12, "3.25.1", ["needs GCC 16", "needs CMake 4.4"]),
        (None, "4.4.0", ["needs GCC 16 or later, but absent-cc is not found"]),
    ],
)
def test_an_old_or_missing_tool_is_named(tmp_path, gcc_major, cmake_version, expected):
    write_mock(tmp_path / "cc", f"gcc {gcc_major}.1", gcc_major)
    write_mock(tmp_path / "cmake", f"cmake version {cmake_version}")
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CC": "cc" if gcc_major else "absent-cc"}
    process = subprocess.run([ROOT / "scripts/setup", "build"], env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.count("pdeml needs") == len(expected)
    assert all(message in process.stderr for message in expected), process.stderr
