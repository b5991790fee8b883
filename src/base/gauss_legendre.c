// The Gauss-Legendre nodes are the roots of the Legendre polynomial P_n, found by Newton's method from the asymptotic
// estimate −cos(π(i + 3/4)/(n + 1/2)).
#include "base/gauss_legendre.h"

#include <glib.h>
#include <math.h>

constexpr int NEWTON_ITERATIONS = 6;

// Returns P_n(x) by Bonnet's three-term recurrence, and sets `derivative` to P_n'(x).
static double evaluate_legendre(int n, double x, double *derivative) {
  double value = 1, previous = 0;
  for (int k = 1; k <= n; k++) {
    double next = ((2 * k - 1) * x * value - (k - 1) * previous) / k;
    previous = value, value = next;
  }
  *derivative = n * (x * value - previous) / (x * x - 1);
  return value;
}

void gauss_legendre_compute_rule(int count, double nodes[], double weights[]) {
  for (int i = 0; i < count; i++) {
    double x = -cos(G_PI * (i + 0.75) / (count + 0.5)), derivative = 1;
    for (int iteration = 0; iteration < NEWTON_ITERATIONS; iteration++) {
      double value = evaluate_legendre(count, x, &derivative);
      x -= value / derivative;
    }
    nodes[i] = (1 + x) / 2;
    weights[i] = 1 / ((1 - x * x) * derivative * derivative);
  }
}
