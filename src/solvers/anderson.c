#include "solvers/anderson.h"

#include <glib.h>

#include "solvers/lapack.h"

static constexpr int WORK_PER_COLUMN = 64;  // for DGELS

AndersonMixer anderson_create(int size, int depth) {
  const size_t length = (size_t)(depth + 1) * size;
  return (AndersonMixer){.size = size,
                         .depth = depth,
                         .iterates = g_new(double, length),
                         .corrections = g_new(double, length),
                         .work = g_new(double, length + (size_t)WORK_PER_COLUMN * (depth + 1))};
}

void anderson_clear(AndersonMixer *mixer) {
  g_free(mixer->iterates);
  g_free(mixer->corrections);
  g_free(mixer->work);
}

// The entry of a ring that was recorded `age` calls before the latest.
static double *get_entry(const AndersonMixer *mixer, double *ring, int age) {
  return ring + (size_t)((mixer->count - 1 - age) % (mixer->depth + 1)) * mixer->size;
}

void anderson_advance(AndersonMixer *mixer, const double *correction, double *x) {
  const PetscBLASInt size = mixer->size, depth = MIN(MIN(mixer->count, mixer->depth), size);
  double *differences = mixer->work, *coefficients = differences + (size_t)depth * size;
  mixer->count++;
  double *latest = get_entry(mixer, mixer->iterates, 0);
  for (int i = 0; i < size; i++) latest[i] = x[i] -= correction[i];
  memcpy(get_entry(mixer, mixer->corrections, 0), correction, size * sizeof *correction);
  if (depth == 0) return;
  for (int j = 0; j < depth; j++) {
    const double *earlier = get_entry(mixer, mixer->corrections, j + 1);
    for (int i = 0; i < size; i++) differences[(size_t)j * size + i] = correction[i] - earlier[i];
  }
  memcpy(coefficients, correction, size * sizeof *correction);
  PetscBLASInt info, right_side_count = 1, work_length = WORK_PER_COLUMN * (depth + 1);
  LAPACKgels_("N", &size, &depth, &right_side_count, differences, &size, coefficients, &size, coefficients + size,
              &work_length, &info);
  for (int j = 0; j < depth && info == 0; j++) {
    const double *earlier = get_entry(mixer, mixer->iterates, j + 1);
    for (int i = 0; i < size; i++) x[i] -= coefficients[j] * (latest[i] - earlier[i]);
  }
}
