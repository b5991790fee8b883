// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011), for the CPU and the GPU. NVRTC
// cannot compile the authors' Random123 headers, against which the tests check this.
#pragma once

#include "base/host_device.h"

typedef struct {
  uint32_t words[4];
} PhiloxBlock;

// Returns 128 random bits that depend only on the counter and the two words of the key.
INLINE_FUNCTION PhiloxBlock philox_generate(PhiloxBlock counter, uint32_t first_key, uint32_t second_key) {
  UNROLLED for (int round = 0; round < 10; round++) {
    const uint64_t first = (uint64_t)counter.words[0] * 0xD2511F53U, second = (uint64_t)counter.words[2] * 0xCD9E8D57U;
    const PhiloxBlock next = {{(uint32_t)(second >> 32) ^ counter.words[1] ^ first_key, (uint32_t)second,
                               (uint32_t)(first >> 32) ^ counter.words[3] ^ second_key, (uint32_t)first}};
    counter = next;
    first_key += 0x9E3779B9U, second_key += 0xBB67AE85U;
  }
  return counter;
}
