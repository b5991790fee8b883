// Gauss-Legendre quadrature on the unit interval.
#pragma once

// Fills nodes[count] in (0, 1), ascending, and weights[count], which sum to 1. Exact up to degree 2 `count` − 1.
void gauss_legendre_compute_rule(int count, double nodes[], double weights[]);
