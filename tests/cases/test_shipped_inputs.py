"""Every shipped input is accepted, and the quick ones meet their tolerance."""

import pytest
from conftest import ROOT

INPUTS = ROOT / "inputs"


@pytest.mark.parametrize("name", sorted(str(path.relative_to(INPUTS)) for path in INPUTS.rglob("*.petsc")))
def test_input_is_accepted(pdeml, name):
    assert "memory" in pdeml(INPUTS / name, "-check").stdout


@pytest.mark.parametrize("name", ["poisson2d", "poisson3d", "poisson-smooth", "poisson-peak", "heat2d"])
def test_input_meets_the_default_tolerance(pdeml, name):
    assert pdeml(INPUTS / f"{name}.petsc").summary["errors"]["u"] < 1e-6
