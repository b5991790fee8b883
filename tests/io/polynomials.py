"""Inputs whose solutions are cubic polynomials. Splines represent them exactly, so any error is in the output."""

FIXED_MESH = "-spline_degree 3\n-spline_cells 2\n"

ODE = (
    FIXED_MESH
    + """
-time "t = 1..3"
-equation "u_t = 3*t^2"
-initial "u = 1"
"""
)

LINE = (
    FIXED_MESH
    + """
-domain "x = -1..2"
-equation "u_xx = 6*x"
-boundary "all: u = x^3"
"""
)

PLATE = (
    FIXED_MESH
    + """
-domain "x = 0..2, y = -1..0.5"
-equation "lap(u) = 6*x + 4"
-boundary "all: u = x^3 + 2*y^2"
"""
)

HEATED_PLATE = (
    FIXED_MESH
    + """
-domain "x = 0..2, y = -1..0.5"
-time "t = 1..2"
-let "U = x^3 + 2*y^2*t"
-equation "u_t - lap(u) = 2*y^2 - 6*x - 4*t"
-initial "u = U"
-boundary "all: u = U"
-exact "u = U"
"""
)

BLOCK = (
    FIXED_MESH
    + """
-domain "x = 0..2, y = -1..0.5, z = 3..4"
-equation "lap(u) = 6*x + 4"
-boundary "all: u = x^3 + 2*y^2 + x*z"
"""
)


def plate(x, y):
    return x**3 + 2 * y**2


def heated_plate(x, y, t):
    return x**3 + 2 * y**2 * t


def block(x, y, z):
    return x**3 + 2 * y**2 + x * z
