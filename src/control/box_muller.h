// The Box-Muller transform in single precision: for u and v uniform, √(−2 log u) (cos 2πv, sin 2πv) are independent
// and standard normal. The only call to libm is the square root, so loops vectorise. Shared by the CPU and the GPU.
#pragma once

#include "control/gaussian_noise.h"
#include "network/philox.h"

POINTWISE PhiloxBlock noise_generate_bits(NoiseStream stream, uint32_t step, uint32_t draw, uint32_t path) {
  const PhiloxBlock counter = {{path, draw, step, stream.round}};
  return philox_generate(counter, stream.seed, stream.purpose);
}

// log(2ᵉ m) = e log 2 + 2 atanh((m − 1)/(m + 1)), with m between √½ and √2.
POINTWISE float compute_logarithm(float x) {
  const int32_t root_half_bits = 0x3f3504f3;
  int32_t bits;
  memcpy(&bits, &x, sizeof bits);
  const int32_t exponent = (bits - root_half_bits) >> 23;
  bits -= exponent * (1 << 23);
  memcpy(&x, &bits, sizeof x);
  const float s = (x - 1) / (x + 1), q = s * s;
  return exponent * (float)M_LN2 + s * (2 + q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * (2.0F / 9)))));
}

// The angle is four times one within ±π/4, where short Taylor series are exact to rounding.
POINTWISE void box_muller_transform(uint32_t radial_bits, uint32_t angular_bits, float *first, float *second) {
  const float radius = sqrtf(-2 * compute_logarithm(((int32_t)(radial_bits >> 1) + 0.5F) * 0x1p-31F));
  const float x = (int32_t)angular_bits * (float)(M_PI_4 * 0x1p-31), q = x * x;
  const float sine = x * (1 - q * (1.0F / 6 - q * (1.0F / 120 - q * (1.0F / 5040 - q * (1.0F / 362880)))));
  const float cosine = 1 - q * (0.5F - q * (1.0F / 24 - q * (1.0F / 720 - q * (1.0F / 40320))));
  const float half_sine = 2 * sine * cosine, half_cosine = 1 - 2 * sine * sine;
  *first = radius * (1 - 2 * half_sine * half_sine);
  *second = radius * 2 * half_sine * half_cosine;
}

// Returns a deviate of mean 0 and variance 1: the standard normal one itself, or its image in a uniform distribution.
POINTWISE double convert_start_deviate(bool is_uniform, double normal) {
  return is_uniform ? sqrt(3.0) * erf(normal / sqrt(2.0)) : normal;
}

// Unless `anchor_interval` is 0, every path whose index is a multiple of it starts at the mean.
POINTWISE double compute_initial_state(int path, int anchor_interval, double mean, double deviation, double deviate) {
  const bool is_anchored = anchor_interval && path % anchor_interval == 0;
  return mean + (is_anchored ? 0 : deviation * deviate);
}
