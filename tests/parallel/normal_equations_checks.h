// Checks of the normal equations on any device, for a linear problem whose singular value decomposition is known.
//
// J = U Σ Vᵀ, where the columns of U and V are discrete sine vectors in a random order of rows, and r = U ρ. For δ = V
// d the exact correction is V c with c_i = (σ_i ρ_i + λ d_i) / (σ_i² + λ).
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <math.h>

#include "parallel/partition.h"
#include "solvers/normal_equations.h"

typedef struct {
  int row_count, column_count;  // over all ranks
  double smallest_singular_value, shift;
  int deflation_rank;
  double memory_bytes;
} LinearCase;

// The singular values fall geometrically from 1, and the rest are zero.
constexpr int SINGULAR_VALUE_COUNT = 60;

typedef struct {
  LinearCase shape;
  DenseAlgebra algebra;
  LocalRange rows;
  double *left, *right;  // U[local row][i] and V[column][i]
  int max_block_height;
} LinearProblem;

static inline double get_singular_value(LinearCase shape, int i) {
  return pow(shape.smallest_singular_value, i / (SINGULAR_VALUE_COUNT - 1.0));
}

// No c_i is much above 1.
static inline double get_residual_coefficient(LinearCase shape, int i) {
  return cos(i) * CLAMP(get_singular_value(shape, i), sqrt(shape.shift), 1e3 * sqrt(shape.shift));
}

static inline double *tabulate_sines(int size, LocalRange range) {
  double *table = g_new(double, (size_t)range.count *SINGULAR_VALUE_COUNT + 1);
  g_autoptr(GRand) generator = g_rand_new_with_seed(1);
  g_autofree int *order = g_new0(int, size);
  for (int row = 0; row < size; row++) {
    const int other = g_rand_int_range(generator, 0, row + 1);
    order[row] = order[other], order[other] = row;
  }
  for (int row = 0; row < range.count; row++)
    for (int i = 0; i < SINGULAR_VALUE_COUNT; i++) {
      const int phase = (order[range.first + row] + 1) * (i + 1) % (2 * (size + 1));
      table[row * SINGULAR_VALUE_COUNT + i] = sqrt(2.0 / (size + 1)) * sin(M_PI * phase / (size + 1));
    }
  return table;
}

static inline PetscErrorCode compute_linear_residuals(void *data, const double *, double *residuals) {
  const LinearProblem *problem = data;
  g_autofree double *values = g_new0(double, problem->rows.count);
  for (int i = 0; i < SINGULAR_VALUE_COUNT; i++) {
    const double coefficient = get_residual_coefficient(problem->shape, i);
    for (int row = 0; row < problem->rows.count; row++)
      values[row] += problem->left[row * SINGULAR_VALUE_COUNT + i] * coefficient;
  }
  dense_upload(problem->algebra, dense_view_vector(residuals, problem->rows.count), values);
  return 0;
}

static inline PetscErrorCode compute_linear_jacobian(void *data, const double *, int first_row, DenseMatrix rows) {
  LinearProblem *problem = data;
  g_autofree double *scaled = g_new(double, (size_t)rows.row_count *SINGULAR_VALUE_COUNT);
  g_autofree double *values = g_new0(double, dense_count_entries(rows));
  for (int k = 0; k < rows.row_count * SINGULAR_VALUE_COUNT; k++)
    scaled[k] = problem->left[first_row * SINGULAR_VALUE_COUNT + k] *
                get_singular_value(problem->shape, k % SINGULAR_VALUE_COUNT);
  dense_add_product(HOST_ALGEBRA, 1, dense_view_array(scaled, rows.row_count, SINGULAR_VALUE_COUNT, true),
                    dense_view_array(problem->right, SINGULAR_VALUE_COUNT, rows.column_count, false),
                    dense_view_array(values, rows.row_count, rows.column_count, rows.is_row_major));
  DenseBuffer buffer = {};
  const DenseMatrix staged =
      dense_reserve_matrix(problem->algebra, &buffer, rows.row_count, rows.column_count, rows.is_row_major);
  dense_upload(problem->algebra, staged, values);
  dense_copy(problem->algebra, staged, rows);
  dense_release(problem->algebra, &buffer);
  problem->max_block_height = MAX(problem->max_block_height, rows.row_count);
  return 0;
}

typedef struct {
  bool is_definite;
  double error;  // of c, relative to its norm; infinite unless the matrix is definite
  int matrix_size, max_block_height, local_row_count;
} LinearResult;

static inline void assert_same_on_all_ranks(int count, const double *values) {
  g_autofree double *root_values = g_memdup2(values, count * sizeof *values);
  assert_int_equal(MPI_Bcast(root_values, count, MPI_DOUBLE, 0, PETSC_COMM_WORLD), 0);
  assert_memory_equal(root_values, values, count * sizeof *values);
}

static inline double measure_correction_error(const LinearProblem *problem, NormalEquations *equations) {
  const LinearCase shape = problem->shape;
  const int n = shape.column_count;
  g_autofree double *step = g_new0(double, n), *expected = g_new0(double, n), *actual = g_new(double, n);
  double norm = 0, error = 0;
  for (int i = 0; i < SINGULAR_VALUE_COUNT; i++) {
    const double sigma = get_singular_value(shape, i), d = sin(i);
    const double c = (sigma * get_residual_coefficient(shape, i) + shape.shift * d) / (sigma * sigma + shape.shift);
    for (int j = 0; j < n; j++) {
      step[j] += problem->right[j * SINGULAR_VALUE_COUNT + i] * d;
      expected[j] += problem->right[j * SINGULAR_VALUE_COUNT + i] * c;
    }
  }
  assert_int_equal(normal_equations_solve(equations, step, actual), 0);
  assert_same_on_all_ranks(n, actual);
  for (int j = 0; j < n; j++) norm = hypot(norm, expected[j]), error = hypot(error, actual[j] - expected[j]);
  return error / norm;
}

static inline LinearResult solve_linear_case(DenseAlgebra algebra, bool is_row_major, LinearCase shape) {
  const LocalRange rows = partition_get_local_range(PETSC_COMM_WORLD, shape.row_count);
  g_autofree double *left = tabulate_sines(shape.row_count, rows);
  g_autofree double *right = tabulate_sines(shape.column_count, (LocalRange){0, shape.column_count});
  g_autofree double *point = g_new0(double, shape.column_count), *gradient = g_new(double, shape.column_count);
  LinearProblem problem = {shape, algebra, rows, left, right, 0};
  LinearResult result = {.error = INFINITY, .local_row_count = rows.count};
  NormalEquations *equations;
  GramStatistics gram;
  double loss, trace, expected_trace = 0;
  assert_int_equal(normal_equations_create(
                       PETSC_COMM_WORLD,
                       (LeastSquaresProblem){algebra, rows.count, shape.column_count, is_row_major, shape.memory_bytes,
                                             &problem, compute_linear_residuals, compute_linear_jacobian},
                       &equations),
                   0);
  assert_int_equal(normal_equations_evaluate(equations, point, &loss), 0);
  assert_int_equal(normal_equations_linearise(equations, point, gradient, &trace), 0);
  assert_int_equal(normal_equations_assemble(equations, shape.deflation_rank, shape.shift, &gram), 0);
  assert_same_on_all_ranks(4, (double[]){loss, trace, gram.trace, gram.deflated_trace});
  for (int i = 0; i < SINGULAR_VALUE_COUNT; i++) expected_trace += pow(get_singular_value(shape, i), 2);
  assert_true(fabs(trace - expected_trace) < 1e-12);
  assert_true(shape.deflation_rank > 0 || fabs(gram.trace - expected_trace) < 1e-12);
  assert_int_equal(normal_equations_factor(equations, -0.5, &result.is_definite), 0);
  assert_false(result.is_definite);
  assert_int_equal(normal_equations_factor(equations, shape.shift, &result.is_definite), 0);
  if (result.is_definite) result.error = measure_correction_error(&problem, equations);
  result.matrix_size = normal_equations_get_size(equations), result.max_block_height = problem.max_block_height;
  normal_equations_destroy(equations);
  return result;
}

#define assert_error_below(result, tolerance) \
  if (!((result).error < (tolerance))) fail_msg("the relative error of the correction is %.1e", (result).error)

// Both Gram matrices, with J stored and with J in blocks.
static inline void check_gram_forms(DenseAlgebra algebra, bool is_row_major, int short_side, int long_side) {
  for (int variant = 0; variant < 4; variant++) {
    const bool is_tall = variant % 2, is_stored = variant / 2;
    const LinearCase shape = {.row_count = is_tall ? long_side : short_side,
                              .column_count = is_tall ? short_side : long_side,
                              .smallest_singular_value = 1e-4,
                              .shift = 1e-5,
                              .memory_bytes = is_stored ? INFINITY : 0};
    const LinearResult result = solve_linear_case(algebra, is_row_major, shape);
    assert_error_below(result, 1e-9);
    assert_in_range(result.matrix_size, short_side, short_side + 15);  // with padding
    assert_int_equal(result.max_block_height,
                     is_stored ? result.local_row_count : MIN(result.local_row_count, MIN_JACOBIAN_BLOCK_HEIGHT));
  }
}

// A shift far below the rounding error of the Gram matrix needs deflation.
static inline void check_deflation(DenseAlgebra algebra, bool is_row_major, int short_side, int long_side) {
  for (int variant = 0; variant < 4; variant++) {
    LinearCase shape = {.row_count = variant % 2 ? long_side : short_side,
                        .column_count = variant % 2 ? short_side : long_side,
                        .smallest_singular_value = 1e-12,
                        .shift = 1e-20,
                        .memory_bytes = variant / 2 ? INFINITY : 0};
    assert_false(solve_linear_case(algebra, is_row_major, shape).error < 0.1);
    shape.deflation_rank = 40;
    const LinearResult result = solve_linear_case(algebra, is_row_major, shape);
    assert_error_below(result, 1e-3);
  }
}
