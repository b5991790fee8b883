// Uniform, Latin hypercube, Halton and Hammersley point sets from a counter-based generator, for the CPU and the GPU.
#pragma once

#include "network/philox.h"
#include "network/random.h"

// Separates the uses of one stream.
enum { DRAW_SCALAR, DRAW_COORDINATE, DRAW_SCRAMBLE };

POINTWISE PhiloxBlock draw_bits(RandomStream stream, uint32_t kind, uint32_t dimension, uint32_t index) {
  const PhiloxBlock counter = {{index, dimension, kind, stream.step}};
  return philox_generate(counter, stream.seed, stream.purpose);
}

// Maps 32 bits to the open interval (0, 1).
POINTWISE double convert_to_uniform(uint32_t bits) { return (bits + 0.5) * 0x1p-32; }

// One block of bits serves four consecutive points.
POINTWISE void fill_uniform(RandomStream stream, int dimension, int first, int count, double *values) {
  for (int start = first / 4 * 4; start < first + count; start += 4) {
    const PhiloxBlock bits = draw_bits(stream, DRAW_COORDINATE, dimension, start / 4);
    UNROLLED for (int word = 0; word < 4; word++) {
      const int index = start + word - first;
      if (index >= 0 && index < count) values[index] = convert_to_uniform(bits.words[word]);
    }
  }
}

// A keyed permutation of 0 … total − 1 by cycle walking: each round is a bijection on numbers of `bit_count` bits, and
// the rounds repeat until the result is in range.
POINTWISE uint32_t permute_index(PhiloxBlock keys, int bit_count, uint32_t total, uint32_t index) {
  const uint32_t mask = (1U << bit_count) - 1;
  do {
    UNROLLED for (int round = 0; round < 4; round++) {
      index = ((index + (keys.words[round] >> 16)) * (keys.words[round] | 1)) & mask;
      index ^= index >> (bit_count + 1) / 2;
    }
  } while (index >= total);
  return index;
}

// Moves each uniform value into its own one of `total` strata.
POINTWISE void stratify_values(PhiloxBlock keys, int total, int first, int count, double *values) {
  int bit_count = 1;
  while ((1U << bit_count) < (uint32_t)total) bit_count++;
  for (int i = 0; i < count; i++) values[i] = (permute_index(keys, bit_count, total, first + i) + values[i]) / total;
}

// Returns 2, 3, 5, … for index 0, 1, 2, …
POINTWISE int find_prime(int index) {
  int candidate = 1;
  while (index >= 0) {
    bool is_composite = false;
    candidate++;
    for (int divisor = 2; !is_composite && divisor * divisor <= candidate; divisor++)
      is_composite = candidate % divisor == 0;
    index -= !is_composite;
  }
  return candidate;
}

// The van der Corput sequence: the digits of `index`, mirrored about the radix point.
POINTWISE double compute_radical_inverse(uint32_t base, uint32_t index) {
  const double inverse = 1.0 / base;
  double value = 0, digit_weight = inverse;
  for (; index > 0; index /= base) {
    value += digit_weight * (index % base);
    digit_weight *= inverse;
  }
  return value;
}

// `shift` is the Cranley-Patterson rotation of this dimension.
POINTWISE void fill_low_discrepancy(PointSet set, int dimension, double shift, int first, int count, double *values) {
  const int sequence = set.sampling == SAMPLING_HAMMERSLEY ? dimension - 1 : dimension;
  const int base = find_prime(sequence);
  for (int i = 0; i < count; i++) {
    const double value =
        shift + (sequence < 0 ? (double)(first + i) / set.total : compute_radical_inverse(base, first + i));
    values[i] = value < 1 ? value : value - 1;
  }
}

POINTWISE void fill_coordinate(PointSet set, int dimension, int first, int count, double *values) {
  const PhiloxBlock keys = draw_bits(set.stream, DRAW_SCRAMBLE, dimension, 0);
  if (set.sampling == SAMPLING_HALTON || set.sampling == SAMPLING_HAMMERSLEY) {
    fill_low_discrepancy(set, dimension, convert_to_uniform(keys.words[0]), first, count, values);
    return;
  }
  fill_uniform(set.stream, dimension, first, count, values);
  if (set.sampling == SAMPLING_LATIN) stratify_values(keys, set.total, first, count, values);
}
