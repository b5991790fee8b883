"""-probe, on the CSV dialects that common tools write."""

import csv

import numpy as np
import pytest
from polynomials import HEATED_PLATE, PLATE, heated_plate, plate

X, Y = np.array([0.5, 1.75]), np.array([0.25, -1])
FILE_VARIANTS = {
    "windows": b'\xef\xbb\xbf"x","y"\r\n"0.5","0.25"\r\n1.75,-1\r\n,\r\n\r\n',
    "spaces, other order, no last line end": b" y , x \n\n 0.25 , .5 \n-1e0,+1.75",
    "semicolons and decimal commas": b"sep=;\nX;Y;\n0,5;0,25;\n1,750;-1;\n",
    "tabs under a title": "Points in x and y\n\nx\ty\n0.5\t0.25\n# left out, for now\n1.75\t\u22121\n".encode(),
    "numpy": b"# x y\n5.0e-01  2.5e-01\n1.75e+00 -1.0e+00\n",
}


@pytest.fixture(scope="module")
def stored(shared_pdeml):
    return shared_pdeml(PLATE).path("h5")


def probe_text(pdeml, stored, text):
    (pdeml.directory / "given.csv").write_bytes(text)
    return pdeml(None, ["-load", stored, "-probe", "given.csv"])


@pytest.mark.parametrize("text", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_the_csv_dialect_does_not_change_the_points(pdeml, stored, text):
    actual = probe_text(pdeml, stored, text).probed
    assert sorted(actual) == ["u", "x", "y"]
    np.testing.assert_array_equal([actual["x"], actual["y"]], [X, Y])
    np.testing.assert_allclose(actual["u"], plate(X, Y), atol=1e-10)


def test_other_columns_are_repeated_as_text(pdeml, stored):
    text = 'name;x;u;y;note\n#1;1;007;0;"a ""b"", c\nd"\nZo\u00eb;2;;0\n'
    with probe_text(pdeml, stored, text.encode()).path("csv").open(newline="", encoding="utf-8") as file:
        header, first, second = csv.reader(file)
    assert header == ["name", "x", "u_given", "y", "note", "u"]
    assert first[:-1] == ["#1", "1", "007", "0", 'a "b", c\nd']
    assert second[:-1] == ["Zo\u00eb", "2", "", "0", ""]
    assert [float(first[-1]), float(second[-1])] == pytest.approx([1, 8])


def test_points_a_rounding_error_outside_count_as_inside(pdeml, stored):
    actual = probe_text(pdeml, stored, b"x,y\n2.000000001,-1.000000001\n").probed
    assert actual["u"] == pytest.approx([plate(2, -1)], abs=1e-10)


def test_more_points_than_one_batch_on_several_ranks(pdeml):
    x, y, t = np.random.default_rng(1).uniform([0, -1, 1], [2, 0.5, 2], (150_000, 3)).T
    actual = pdeml(HEATED_PLATE, "-windows 2", ranks=3, probe={"t": t, "x": x, "y": y}).probed
    assert list(actual) == ["t", "x", "y", "u"]
    np.testing.assert_allclose(actual["u"], heated_plate(x, y, t), atol=1e-8)
