// The operations that network/activation.h needs, for one number in each thread. kernel.h includes this file.
#pragma once

typedef Real Lanes;
typedef double Coefficient;

#include "network/exponential.h"

INLINE_FUNCTION Lanes lanes_of(Real value) { return value; }
INLINE_FUNCTION Lanes lanes_abs(Lanes x) { return REAL_FUNCTION(fabs)(x); }
INLINE_FUNCTION Lanes lanes_min(Real limit, Lanes x) { return x > limit ? limit : x; }
INLINE_FUNCTION Lanes lanes_fma(Lanes a, Lanes b, Lanes c) { return REAL_FUNCTION(fma)(a, b, c); }
INLINE_FUNCTION Lanes lanes_sin(Lanes x) { return REAL_FUNCTION(sin)(x); }
INLINE_FUNCTION Lanes lanes_cos(Lanes x) { return REAL_FUNCTION(cos)(x); }

INLINE_FUNCTION Lanes lanes_compute_power_of_two(Lanes rounded) {
#if REAL_BITS == 32
  uint32_t bits;
#else
  uint64_t bits;
#endif
  memcpy(&bits, &rounded, sizeof bits);
  bits = (bits + EXPONENT_BIAS) << FRACTION_BITS;
  memcpy(&rounded, &bits, sizeof bits);
  return rounded;
}

// Returns 1 / x for x between 1 and 2. A division would branch to a routine for the other cases. In double precision
// the hardware gives 20 bits, and one step of Householder's cubic iteration the rest.
INLINE_FUNCTION Real compute_reciprocal(Real x) {
  Real estimate;
#if !defined(__CUDACC__)
  estimate = 1 / (float)x;
#elif REAL_BITS == 32
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
#else
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
#endif
  if (REAL_BITS == 32) return estimate;
  const Real error = lanes_fma(-x, estimate, 1);
  return lanes_fma(estimate, lanes_fma(error, error, error), estimate);
}

// In the next two functions, `decay` is exp(−2|x|) − 1.
INLINE_FUNCTION Lanes lanes_tanh(Lanes x, Lanes decay) {
  return REAL_FUNCTION(copysign)(decay * compute_reciprocal(decay + 2), x);
}

INLINE_FUNCTION Lanes lanes_log_two_cosh(Lanes x, Lanes decay) {
  return lanes_abs(x) + REAL_FUNCTION(log1p)(decay + 1);
}
