"""-table and -guess from files, and that a result needs none of them afterwards."""

import numpy as np
import pytest
from polynomials import HEATED_PLATE, heated_plate

# With k = T, the square of T is linear in x.
ROD = """
-domain   "x = 0..1"
-fields   T
-table    "k(T) = k.csv"
-equation "div(k(T)*grad(T)) = 0"
-boundary "x = 0: T = 1"
-boundary "x = 1: T = 3"
-guess    "T = 2"
-report   "flux = k(T)*T_x"
-method   fem
"""
INTERPOLATION = """
-domain   "x = 0..2, y = -1..0.5"
-equation "u = f(x, y)"
-spline_degree 3
-spline_cells 2
"""
BRATU = """
-domain   "x = 0..1"
-let      "load = 1"
-equation "u_xx + load*exp(u) = 0"
-boundary "all: u = 0"
"""
POINTS = {"x": np.array([0.3, 2]), "y": np.array([-0.2, 0.5])}


@pytest.mark.parametrize(
    "text", ["T,k\n1,1\n2,2\n3,3\n", "\ufeffSteel\r\nconductivity;T\r\n3;3\r\n1;1\r\n1,5;1,5\r\n\r\n"]
)
def test_a_table_is_kept_in_the_result(pdeml, text):
    (pdeml.directory / "k.csv").write_bytes(text.encode())
    pdeml(ROD, ranks=2)
    (pdeml.directory / "k.csv").unlink()
    probed = pdeml(None, "-load result.h5", probe={"x": [0.375]}, output="loaded").probed
    assert [probed["T"], probed["flux"]] == pytest.approx([2, 4], rel=1e-4)


def test_a_solution_beyond_the_range_is_an_error(pdeml):
    (pdeml.directory / "k.csv").write_text("T,k\n1,1\n2,2\n2.6,2.6\n")
    assert "the table k, which is T = 1..2.6, by 25%" in pdeml(ROD, status=1).stderr
    assert not (pdeml.directory / "result.h5").exists()


def test_rows_in_any_order_fill_a_grid(pdeml):
    rows = [(y, x**3 * y, 7, x) for y in (0.5, -1) for x in (2, 0, 0.5, 1.2)]
    np.savetxt(pdeml.directory / "f.csv", rows, delimiter=",", header="y,f,other,x")
    probed = pdeml(INTERPOLATION, ["-table", "f(x, y) = f.csv"], probe=POINTS).probed
    np.testing.assert_allclose(probed["u"], POINTS["x"] ** 3 * POINTS["y"], atol=1e-8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,f\n0,-1,1\n2,-1,1\n0,1,1\n", "do not fill a grid"),
        ("x,y,f\n0,-1,1\n2,-1,1\n0,1,1\n2,1,1\n0,1,2\n", "f.csv:6: line 4 has another value"),
        ("x,y,a,b\n0,0,1,1\n", "f.csv:1: no column is named f"),
        ("x,y,f\n0,0,\n", "f.csv:2: column f is empty"),
    ],
)
def test_a_invalid_table_is_rejected(pdeml, text, message):
    (pdeml.directory / "f.csv").write_text(text)
    assert (
        message in pdeml(INTERPOLATION, ["-table", "f(x, y) = f.csv"], status=2, ranks=1 + ("grid" in message)).stderr
    )


def test_a_table_from_a_result_is_its_last_state(pdeml):
    pdeml(HEATED_PLATE, output="earlier")
    probed = pdeml(INTERPOLATION, ["-table", "f(x, y) = earlier.h5:u"], probe=POINTS, ranks=2).probed
    np.testing.assert_allclose(probed["u"], heated_plate(*POINTS.values(), 2), atol=1e-7)
    assert "it has no field v" in pdeml(INTERPOLATION, ["-table", "f(x, y) = earlier.h5:v"], status=2).stderr
    assert (
        "would replace earlier.h5"
        in pdeml(INTERPOLATION, ["-table", "f(x, y) = earlier.h5:u"], output="earlier", status=2).stderr
    )


@pytest.mark.parametrize("guess", ["upper.h5", "upper.csv"])
def test_a_guess_from_another_method_keeps_its_branch(pdeml, guess):
    """The upper solution is 2 log(cosh(a)/cosh(a (2x - 1))), with 8 a^2 = load cosh(a)^2."""
    pdeml(BRATU, ["-guess", "u = 16*x*(1 - x)"], output="upper", probe={"x": np.linspace(0, 1, 9)})
    a = 2.5
    result = pdeml(BRATU, f"-method fem -guess {guess} -let load={8 * a**2 / np.cosh(a) ** 2}", probe={"x": [0.5]})
    assert result.probed["u"] == pytest.approx(2 * np.log(np.cosh(a)), rel=1e-6)
