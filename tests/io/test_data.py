"""-data in the formats that spreadsheets write, and the identified constants in a result."""

import numpy as np
import pytest

# The solution is k x (1 - x) / 2, so k = 8 u(0.5).
SAG = """
-domain   "x = 0..1"
-unknown  "k = 1"
-equation "-u_xx = k"
-boundary "all: u = 0"
-data     data.csv
-report   "load = 2*k, bend = u_xx/k"
"""
FILE_VARIANTS = {
    "plain": "x,u\n0.5,0.99\n0.5,1.01\n0.5,1.0\n",
    "spreadsheet": '\ufeffRun 7;;\r\nnote;U;X\r\n"a;b";0,99;0,5\r\n;;\r\n;;0,25\r\nc;1,01;0,5\r\n;1;0,5\r\n',
    "tabs and gaps": "x\tu\n0.5\t 0.99\n0.1\tNaN\n0.2\tNA\n0.5\t1.01\n0.5\t1\n",
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_every_form_gives_the_same_constant(pdeml, name):
    (pdeml.directory / "data.csv").write_bytes(FILE_VARIANTS[name].encode())
    result = pdeml(SAG)
    assert result.summary["identified"] == pytest.approx({"k": 8}, rel=1e-4)
    assert result.summary["misfit"]["u"] == pytest.approx({"count": 3, "rms": 0.00816, "relative": 0.00816}, rel=0.01)
    assert result.summary["standard_errors"]["k"] == pytest.approx(0.08 / 3**0.5, rel=0.3)
    assert "identified k = " in result.stdout


def test_a_loaded_result_has_its_constants_and_needs_no_data_file(pdeml):
    (pdeml.directory / "data.csv").write_text(FILE_VARIANTS["plain"])
    (pdeml.directory / "more.csv").write_text("u,x\n0.75,0.25\n")
    first = pdeml(SAG + "-data more.csv", ranks=2).summary
    assert first["misfit"]["u"]["count"] == 4
    for name in ("data.csv", "more.csv"):
        (pdeml.directory / name).unlink()
    loaded = pdeml(None, "-load result.h5 -output_grid 3", probe={"x": [0.3]}, output="loaded")
    assert loaded.summary["reports"]["load"] == 2 * first["identified"]["k"]
    np.testing.assert_allclose(loaded.probed["bend"], -1, rtol=1e-3)


def test_constants_that_occur_only_as_a_sum_are_undetermined(pdeml):
    (pdeml.directory / "data.csv").write_text(FILE_VARIANTS["plain"])
    result = pdeml(SAG, ["-unknown", "m = 1", "-equation", "-u_xx = k + m"], status=3)
    assert result.summary["undetermined"] == ["k", "m"]
    assert "cannot determine" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,u\n0.5,1\n1.5,1\n", "data.csv:3: x = 1.5 is outside the domain"),
        ("x,v\n0.5,1\n", "data.csv:1: no column is named after a field (u)"),
        ("x,u (mm)\n0.5,1\n", "name the column 'u (mm)' just u"),
        ("x,u,u\n0.5,1,2\n", "two columns are named u"),
        ("x,u\n0.5,\n", "every measurement is missing"),
        ("x,u\n0.5,<0.1\n", "data.csv:2: '<0.1' in column u is not a number"),
        ("x;u\n1;1,250\n", "could mark decimals or thousands"),
        ("x u w\n0.5   3\n", "spaces cannot show which are empty"),
    ],
)
def test_a_invalid_file_is_rejected(pdeml, text, message):
    (pdeml.directory / "data.csv").write_text(text)
    assert message in pdeml(SAG, status=2).stderr


def test_data_is_neither_replaced_nor_extrapolated(pdeml):
    (pdeml.directory / "data.csv").write_text("x,y,u\n1,1,0\n0,0,0\n")
    fit = '-domain "x = 0..1, y = 0..1"\n-data data.csv\n'
    assert "would replace data.csv" in pdeml(fit, probe={"x": [0], "y": [0]}, output="data", status=2).stderr
    assert "data.csv:3: the point is outside the -region" in pdeml(fit, ["-region", "x + y > 1"], status=2).stderr
