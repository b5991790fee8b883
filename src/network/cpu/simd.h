// SIMD vectors of `Real` with one point in each lane, and vectorised elementary functions (range reduction and Taylor
// polynomials). The including file defines REAL_BITS as 32 or 64.
#pragma once

#include <stdint.h>

#include "base/host_device.h"

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANE_BYTES 64
#elif defined(__AVX__)
#define LANE_BYTES 32
#else
#define LANE_BYTES 16
#endif
#define LANE_COUNT (8 * LANE_BYTES / REAL_BITS)

#if REAL_BITS == 32
typedef float Real;
typedef uint32_t RealBits;
enum { SINE_DEGREE = 13, ATANH_DEGREE = 15 };
#else
typedef double Real;
typedef uint64_t RealBits;
enum { SINE_DEGREE = 21, ATANH_DEGREE = 33 };
#endif

typedef Real Coefficient;
typedef Real Lanes __attribute__((vector_size(LANE_BYTES)));
typedef RealBits LaneBits __attribute__((vector_size(LANE_BYTES)));

#define SIGN_BIT ((RealBits)1 << (REAL_BITS - 1))

#include "network/exponential.h"

INLINE_FUNCTION Lanes lanes_of(Real value) { return value - (Lanes){}; }
INLINE_FUNCTION Lanes lanes_abs(Lanes x) { return (Lanes)((LaneBits)x & ~SIGN_BIT); }

// GCC does not select the single instruction by itself.
INLINE_FUNCTION Lanes lanes_min(Real limit, Lanes x) {
#if LANE_BYTES == 64 && REAL_BITS == 32
  return _mm512_min_ps(lanes_of(limit), x);
#elif LANE_BYTES == 64
  return _mm512_min_pd(lanes_of(limit), x);
#else
  const LaneBits above = (LaneBits)(x > limit);
  return (Lanes)((above & (LaneBits)lanes_of(limit)) | (~above & (LaneBits)x));
#endif
}

// GCC contracts this where the CPU has the instruction.
INLINE_FUNCTION Lanes lanes_fma(Lanes a, Lanes b, Lanes c) { return a * b + c; }

INLINE_FUNCTION Lanes lanes_compute_power_of_two(Lanes rounded) {
  return (Lanes)(((LaneBits)rounded + EXPONENT_BIAS) << FRACTION_BITS);
}

// In the next two functions, `decay` is exp(−2|x|) − 1.
INLINE_FUNCTION Lanes lanes_tanh(Lanes x, Lanes decay) {
  return (Lanes)((LaneBits)lanes_abs(decay / (decay + 2)) | ((LaneBits)x & SIGN_BIT));
}

// log(2 cosh x) = |x| + log(1 + e) = |x| + 2 atanh(e / (2 + e)), with e = exp(−2|x|).
INLINE_FUNCTION Lanes lanes_log_two_cosh(Lanes x, Lanes decay) {
  const Lanes s = (decay + 1) / (decay + 3);
  Lanes sum = {};
  UNROLLED for (int n = ATANH_DEGREE; n > 0; n -= 2) sum = sum * (s * s) + (Real)(2.0 / n);
  return lanes_abs(x) + s * sum;
}

// sin(x + π shift) = (−1)ⁿ sin(x − π (n − shift)), by Cody-Waite reduction: `pi_high` has few significant bits, so its
// multiples are exact.
INLINE_FUNCTION Lanes lanes_shifted_sin(Lanes x, Real shift) {
  const double pi_high = 3.140625, pi_low = 9.67653589793238462643e-4;
  const Lanes rounded = (x * (Real)M_1_PI + shift) + ROUNDING_SHIFT, half_periods = (rounded - ROUNDING_SHIFT) - shift;
  const Lanes r = (x - half_periods * (Real)pi_high) - half_periods * (Real)pi_low;
  Lanes sum = {};
  UNROLLED for (int n = SINE_DEGREE; n > 0; n -= 2) sum = get_inverse_factorial(n) - sum * (r * r);
  return (Lanes)((LaneBits)(r * sum) ^ ((LaneBits)rounded << (REAL_BITS - 1)));
}

INLINE_FUNCTION Lanes lanes_sin(Lanes x) { return lanes_shifted_sin(x, 0); }
INLINE_FUNCTION Lanes lanes_cos(Lanes x) { return lanes_shifted_sin(x, (Real)0.5); }
