// For the tests of this directory, which run on the emulation or on a real GPU.
#pragma once

#include "methods/common/device.h"
#include "unit/problem_text.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

typedef struct {
  Input *input;
  SolveContext context;
} TestContext;

// Statements as for make_problem, and options as on a command line.
static inline TestContext test_context_create(const char *statements, const char *options) {
  Error error;
  g_auto(GStrv) words = g_strsplit(options, " ", 0);
  Input *input = input_create((const char *const *)words, &error);
  return (TestContext){input,
                       {.comm = PETSC_COMM_WORLD,
                        .problem = make_problem(statements),
                        .options = options_create(PETSC_COMM_WORLD, input),
                        .tolerance = NAN,
                        .deadline = INFINITY,
                        .quiet = true}};
}

static inline void test_context_clear(TestContext *setting) {
  options_destroy(setting->context.options);
  input_destroy(setting->input);
  problem_destroy(setting->context.problem);
}

static inline Gpu *open_gpu(GpuSettings settings) {
  Error error;
  Gpu *gpu = gpu_open(settings, &error);
  if (!gpu) fail_msg("%s", error.message);
  return gpu;
}

#define assert_no_gpu_failure(gpu) \
  if (gpu_get_failure(gpu)) fail_msg("%s", gpu_get_failure(gpu))

static inline double get_tolerance(Precision precision) { return precision == PRECISION_SINGLE ? 2e-4 : 1e-11; }

// |actual − expected| / |expected|, which is NaN if `expected` is zero.
static inline double compute_relative_error(size_t count, const double *actual, const double *expected) {
  double size = 0, difference = 0;
  for (size_t i = 0; i < count; i++)
    size = hypot(size, expected[i]), difference = hypot(difference, actual[i] - expected[i]);
  return difference / size;
}

#define assert_near(count, actual, expected, tolerance)                         \
  do {                                                                          \
    const double error = compute_relative_error(count, actual, expected);       \
    if (!(error <= (tolerance))) fail_msg("%s is off by %.1e", #actual, error); \
  } while (0)
