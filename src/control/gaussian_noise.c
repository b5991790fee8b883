#include "control/box_muller.h"

constexpr int BLOCK_LENGTH = 32;

// Always draws a whole block, so that a path takes the same instructions at any position in it.
static void draw_block(NoiseStream stream, int step, int draw, int first_path,
                       float normals[SOURCES_PER_DRAW][BLOCK_LENGTH]) {
  uint32_t bits[SOURCES_PER_DRAW][BLOCK_LENGTH];
  for (int k = 0; k < BLOCK_LENGTH; k++) {
    const PhiloxBlock block = noise_generate_bits(stream, step, draw, first_path + k);
    for (int i = 0; i < SOURCES_PER_DRAW; i++) bits[i][k] = block.words[i];
  }
  for (int i = 0; i < SOURCES_PER_DRAW; i += 2) {
    for (int k = 0; k < BLOCK_LENGTH; k++)
      box_muller_transform(bits[i][k], bits[i + 1][k], &normals[i][k], &normals[i + 1][k]);
  }
}

void gaussian_noise_fill(NoiseStream stream, int step, int source_count, int first_path, int path_count,
                         double deviation, double *values) {
  float normals[SOURCES_PER_DRAW][BLOCK_LENGTH];
  for (int source = 0; source < source_count; source += SOURCES_PER_DRAW) {
    for (int path = 0; path < path_count; path += BLOCK_LENGTH) {
      draw_block(stream, step, source / SOURCES_PER_DRAW, first_path + path, normals);
      const int length = path_count - path < BLOCK_LENGTH ? path_count - path : BLOCK_LENGTH;
      for (int i = 0; i < SOURCES_PER_DRAW && source + i < source_count; i++) {
        double *row = values + (size_t)(source + i) * path_count + path;
        for (int k = 0; k < length; k++) row[k] = deviation * normals[i][k];
      }
    }
  }
}
