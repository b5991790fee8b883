"""The build rejects includes that violate the order of the layers, in a small project with the same CMake code."""

import subprocess

import pytest
from conftest import ROOT

PROJECT = f"""
cmake_minimum_required(VERSION 4.4)
project(layers C)
add_library(pdeml_settings INTERFACE)
target_include_directories(pdeml_settings INTERFACE src)
include("{ROOT}/cmake/layers.cmake")
add_layer(src/base NO_MPI)
add_layer(src/io DEPENDS src/base)
add_layer(src/methods/fem DEPENDS src/io)
add_layer(src/methods/pinn DEPENDS src/io)
check_layers_cover_sources()
"""
LAYERS = ["base", "io", "methods/fem", "methods/pinn"]


def run_cmake(*arguments):
    return subprocess.run(["cmake", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("layers")
    (directory / "CMakeLists.txt").write_text(PROJECT)
    for layer in LAYERS:
        (directory / "src" / layer).mkdir(parents=True)
        (directory / "src" / layer / "module.h").touch()
        (directory / "src" / layer / "module.c").write_text("int value;\n")
    process = run_cmake("-S", directory, "-B", directory / "build")
    assert process.returncode == 0, process.stdout
    return directory


@pytest.mark.parametrize(
    ("file", "header", "message"),
    [
        ("methods/fem/module.h", '"base/module.h"', None),
        ("base/module.h", '"io/module.h"', "src/base/module.h includes src/io/module.h"),
        ("base/module.h", '"../io/module.h"', "src/base/module.h includes src/io/module.h"),
        ("methods/pinn/module.h", "<methods/fem/module.h>", "includes src/methods/fem/module.h"),
        ("base/module.h", "<petscsys.h>", "must not use MPI"),
        ("unlisted.h", "<stddef.h>", "belong to no layer"),
    ],
)
def test_only_includes_of_earlier_layers_build(project, file, header, message):
    path = project / "src" / file
    path.write_text(f"#include {header}\n")
    process = run_cmake("--build", project / "build")
    path.write_text("")
    assert (process.returncode == 0) == (message is None), process.stdout
    assert (message or "") in process.stdout
