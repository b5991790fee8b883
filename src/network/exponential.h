// The exponential behind tanh, the sigmoid and log-cosh: range reduction and a Taylor polynomial, without branches.
//
// This is pointwise mathematics, for any back end. The including file supplies REAL_BITS, `Real` and `Lanes`, and
// defines the functions that are only declared here.
#pragma once

#include "base/host_device.h"

#if REAL_BITS == 32
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, EXP_DEGREE = 7 };
#else
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, EXP_DEGREE = 13 };
#endif

// Adding this constant rounds a number to an integer, which is then stored in the low bits of the sum.
#define ROUNDING_SHIFT ((Real)(3ULL << (FRACTION_BITS - 1)))

INLINE_FUNCTION Lanes lanes_of(Real value);
INLINE_FUNCTION Lanes lanes_abs(Lanes x);
// Returns min(limit, x), and propagates NaN.
INLINE_FUNCTION Lanes lanes_min(Real limit, Lanes x);
INLINE_FUNCTION Lanes lanes_fma(Lanes a, Lanes b, Lanes c);
// Returns 2ⁿ, given n + ROUNDING_SHIFT.
INLINE_FUNCTION Lanes lanes_compute_power_of_two(Lanes rounded);

// A table, since NVRTC does not fold a division of constants elsewhere than in an initialiser.
INLINE_FUNCTION Real get_inverse_factorial(int n) {
  // clang-format off
  static const double INVERSES[] = {
      1 / 1.0, 1 / 1.0, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0, 1 / 40320.0,
      1 / 362880.0, 1 / 3628800.0, 1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0, 1 / 87178291200.0,
      1 / 1307674368000.0, 1 / 20922789888000.0, 1 / 355687428096000.0, 1 / 6402373705728000.0,
      1 / 121645100408832000.0, 1 / 2432902008176640000.0, 1 / 51090942171709440000.0};
  // clang-format on
  return (Real)INVERSES[n];
}

// Returns exp(−2|x|) − 1 = 2ⁿ (exp(r) − 1) + (2ⁿ − 1), with |r| ≤ ½ log 2. One constant for log 2 is sufficient,
// because its error grows like n and is then scaled by 2ⁿ. Propagates NaN.
INLINE_FUNCTION Lanes lanes_decay_less_one(Lanes x) {
  const Lanes magnitude = lanes_min(40, lanes_abs(x));
  const Lanes rounded = lanes_fma(magnitude, lanes_of((Real)(-2 * M_LOG2E)), lanes_of(ROUNDING_SHIFT));
  const Lanes r = lanes_fma(rounded - ROUNDING_SHIFT, lanes_of((Real)-M_LN2), -(magnitude + magnitude));
  const Lanes power = lanes_compute_power_of_two(rounded);
  // Even and odd powers are summed separately, which halves the dependency chain.
  const Lanes square = r * r;
  Lanes odd = lanes_of(get_inverse_factorial(EXP_DEGREE)), even = lanes_of(get_inverse_factorial(EXP_DEGREE - 1));
  UNROLLED for (int n = EXP_DEGREE - 2; n > 1; n -= 2) {
    odd = lanes_fma(odd, square, lanes_of(get_inverse_factorial(n)));
    even = lanes_fma(even, square, lanes_of(get_inverse_factorial(n - 1)));
  }
  return lanes_fma(power, lanes_fma(lanes_fma(odd, r, even), square, r), power - 1);
}
