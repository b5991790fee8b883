#include "solvers/normal_equations.h"

#include <glib.h>

#include "parallel/broadcast.h"
#include "solvers/deflation.h"
#include "solvers/gram_matrix.h"

// Of the memory that the Gram matrix leaves: the part for a block of J, and the part for the factors of the deflation.
// The rest is for the product of the two, and for slabs of columns.
static constexpr double JACOBIAN_MEMORY_FRACTION = 0.5;
static constexpr double DEFLATION_MEMORY_FRACTION = 0.25;
// Of the order of the Gram matrix. At this rank the deflation costs more than that matrix.
static constexpr double MAX_DEFLATION_FRACTION = 0.4;
// Iterative refinement of a deflated solve ends at this relative error, or after that many steps.
static constexpr double MAX_DEFLATION_ERROR = 1e-7;
static constexpr int MAX_REFINEMENT_STEPS = 4;
// A row-major J is padded with zero columns to a multiple of this. The fastest kernels of cuBLAS need aligned rows.
static constexpr int ROW_ALIGNMENT = 16;

struct NormalEquations {
  MPI_Comm comm;
  LeastSquaresProblem problem;
  DenseAlgebra algebra;
  int *first_rows;  // [rank + 1]: the global index of each rank's first row, and then the number of rows
  int first_row, total_row_count;
  int width;                      // of J with its padding
  int block_height, block_count;  // the count is the largest of any rank, so a block may be empty
  int stored_block;               // the block that `jacobian` holds, or -1
  double *point;                  // of J
  double shift;
  int max_deflation_rank;
  Deflation deflation;
  GramMatrix *gram;
  DenseBuffer residuals, jacobian, solution, update, work, panel;
};

static bool forms_row_gram(const NormalEquations *equations) {
  return equations->total_row_count < equations->problem.column_count;
}

int normal_equations_get_size(const NormalEquations *equations) {
  return forms_row_gram(equations) ? equations->total_row_count : equations->width;
}

int normal_equations_get_max_deflation_rank(const NormalEquations *equations) { return equations->max_deflation_rank; }

double normal_equations_estimate_min_bytes(MPI_Comm comm, DenseAlgebra algebra, double total_row_count,
                                           double column_count) {
  return 2 * gram_matrix_estimate_bytes(comm, algebra, fmin(total_row_count, column_count));
}

static PetscErrorCode gather_row_ranges(NormalEquations *equations) {
  const int rank_count = comm_get_size(equations->comm);
  int *first_rows = equations->first_rows = g_new0(int, rank_count + 1);
  PetscFunctionBegin;
  PetscCallMPI(MPI_Allgather(&equations->problem.row_count, 1, MPI_INT, first_rows + 1, 1, MPI_INT, equations->comm));
  for (int rank = 0; rank < rank_count; rank++) first_rows[rank + 1] += first_rows[rank];
  equations->first_row = first_rows[comm_get_rank(equations->comm)];
  equations->total_row_count = first_rows[rank_count];
  PetscFunctionReturn(0);
}

static PetscErrorCode divide_memory(NormalEquations *equations) {
  const LeastSquaresProblem *problem = &equations->problem;
  const double free_bytes = fmax(0, problem->memory_bytes - (double)equations->gram->local_bytes);
  const double free_rows = free_bytes / sizeof(double) / equations->width;
  const double max_height = fmax(JACOBIAN_MEMORY_FRACTION * free_rows, MIN_JACOBIAN_BLOCK_HEIGHT);
  PetscFunctionBegin;
  equations->block_height = (int)fmax(1, fmin(max_height, problem->row_count));
  equations->block_count = (problem->row_count + equations->block_height - 1) / equations->block_height;
  equations->max_deflation_rank =
      (int)fmin(DEFLATION_MEMORY_FRACTION * free_rows / 2, MAX_DEFLATION_FRACTION * equations->gram->size);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &equations->block_count, 1, MPI_INT, MPI_MAX, equations->comm));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &equations->max_deflation_rank, 1, MPI_INT, MPI_MIN, equations->comm));
  PetscFunctionReturn(0);
}

PetscErrorCode normal_equations_create(MPI_Comm comm, LeastSquaresProblem problem, NormalEquations **result) {
  const int alignment = problem.is_row_major ? ROW_ALIGNMENT : 1;
  NormalEquations *equations = *result = g_new(NormalEquations, 1);
  PetscFunctionBegin;
  *equations = (NormalEquations){.comm = comm,
                                 .problem = problem,
                                 .algebra = problem.algebra,
                                 .width = (problem.column_count + alignment - 1) / alignment * alignment,
                                 .point = g_new(double, problem.column_count),
                                 .deflation = {.algebra = problem.algebra}};
  PetscCall(gather_row_ranges(equations));
  equations->gram = gram_matrix_create(comm, problem.algebra, normal_equations_get_size(equations));
  PetscCall(divide_memory(equations));
  dense_reserve(problem.algebra, &equations->residuals, problem.row_count);
  dense_zero(problem.algebra, dense_reserve_matrix(problem.algebra, &equations->jacobian, equations->block_height,
                                                   equations->width, problem.is_row_major));
  dense_reserve(problem.algebra, &equations->solution, equations->width);
  dense_reserve(problem.algebra, &equations->update, (size_t)2 * equations->width);
  dense_reserve(problem.algebra, &equations->work, equations->width);
  PetscCall(dense_synchronize(problem.algebra));
  PetscFunctionReturn(0);
}

void normal_equations_destroy(NormalEquations *equations) {
  if (!equations) return;
  DenseBuffer *buffers[] = {&equations->residuals, &equations->jacobian, &equations->solution,
                            &equations->update,    &equations->work,     &equations->panel};
  for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++) dense_release(equations->algebra, buffers[i]);
  deflation_clear(&equations->deflation);
  if (equations->gram) equations->gram->operations->destroy(equations->gram);
  g_free(equations->first_rows);
  g_free(equations->point);
  g_free(equations);
}

static DenseMatrix get_residuals(const NormalEquations *equations) {
  return dense_view_vector(equations->residuals.data, equations->problem.row_count);
}

static DenseMatrix get_solution(const NormalEquations *equations) {
  return dense_view_vector(equations->solution.data, equations->width);
}

static void upload_solution(const NormalEquations *equations, const double *values) {
  dense_zero(equations->algebra, get_solution(equations));
  dense_upload(equations->algebra, dense_slice_rows(get_solution(equations), 0, equations->problem.column_count),
               values);
}

static void download_solution(const NormalEquations *equations, double *values) {
  dense_download(equations->algebra, values,
                 dense_slice_rows(get_solution(equations), 0, equations->problem.column_count));
}

static PetscErrorCode sum_over_ranks(const NormalEquations *equations, DenseMatrix vector) {
  return dense_communicate(equations->algebra, equations->comm, DENSE_ALLREDUCE, vector.data, vector.row_count);
}

// Blocks of rows

typedef struct {
  int first_row;  // among this rank's
  DenseMatrix rows;
} JacobianBlock;

static JacobianBlock locate_block(const NormalEquations *equations, int index) {
  const LeastSquaresProblem *problem = &equations->problem;
  const int first_row = (int)MIN((int64_t)index * equations->block_height, problem->row_count);
  const int height = MIN(equations->block_height, problem->row_count - first_row);
  return (JacobianBlock){first_row,
                         dense_view_array(equations->jacobian.data, height, equations->width, problem->is_row_major)};
}

// Gives a block of J W. An empty one leaves the stored block alone.
static PetscErrorCode load_block(NormalEquations *equations, int index, JacobianBlock *block) {
  const LeastSquaresProblem *problem = &equations->problem;
  PetscFunctionBegin;
  *block = locate_block(equations, index);
  if (index == equations->stored_block || block->rows.row_count == 0) PetscFunctionReturn(0);
  PetscCall(problem->compute_jacobian(problem->data, equations->point, block->first_row,
                                      dense_slice_columns(block->rows, 0, problem->column_count)));
  deflation_transform_rows(&equations->deflation, block->rows);
  equations->stored_block = index;
  PetscFunctionReturn(0);
}

// The entries of a vector with this rank's rows that belong to a block.
static DenseMatrix slice_for_block(DenseMatrix vector, JacobianBlock block) {
  return dense_slice_rows(vector, block.first_row, block.rows.row_count);
}

// output += alpha J W input, or alpha (J W)ᵀ input if `transposed`, for this rank's rows.
static PetscErrorCode add_jacobian_product(NormalEquations *equations, double alpha, bool transposed, DenseMatrix input,
                                           DenseMatrix output) {
  JacobianBlock block;
  PetscFunctionBegin;
  for (int index = 0; index < equations->block_count; index++) {
    PetscCall(load_block(equations, index, &block));
    if (transposed)
      dense_add_product(equations->algebra, alpha, dense_transpose(block.rows), slice_for_block(input, block), output);
    else
      dense_add_product(equations->algebra, alpha, block.rows, input, slice_for_block(output, block));
  }
  PetscFunctionReturn(0);
}

// Linearisation

PetscErrorCode normal_equations_evaluate(NormalEquations *equations, const double *point, double *loss) {
  PetscFunctionBegin;
  PetscCall(equations->problem.compute_residuals(equations->problem.data, point, equations->residuals.data));
  *loss = dense_sum_squares(equations->algebra, get_residuals(equations));
  PetscCall(dense_synchronize(equations->algebra));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, loss, 1, MPI_DOUBLE, MPI_SUM, equations->comm));
  PetscFunctionReturn(0);
}

PetscErrorCode normal_equations_linearise(NormalEquations *equations, const double *point, double *gradient,
                                          double *trace) {
  const DenseAlgebra algebra = equations->algebra;
  const DenseMatrix sum = get_solution(equations);
  JacobianBlock block;
  PetscFunctionBegin;
  PetscCall(PetscArraycpy(equations->point, point, equations->problem.column_count));
  equations->stored_block = -1, equations->deflation.is_active = false;
  *trace = 0;
  dense_zero(algebra, sum);
  for (int index = 0; index < equations->block_count; index++) {
    PetscCall(load_block(equations, index, &block));
    dense_add_product(algebra, 1, dense_transpose(block.rows), slice_for_block(get_residuals(equations), block), sum);
    *trace += dense_sum_squares(algebra, block.rows);
  }
  PetscCall(sum_over_ranks(equations, sum));
  download_solution(equations, gradient);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, trace, 1, MPI_DOUBLE, MPI_SUM, equations->comm));
  PetscFunctionReturn(0);
}

static PetscErrorCode compute_deflation(NormalEquations *equations, int rank, double shift) {
  JacobianBlock block;
  PetscFunctionBegin;
  deflation_begin_sketch(&equations->deflation, rank, equations->width, equations->problem.is_row_major);
  for (int index = 0; index < equations->block_count; index++) {
    PetscCall(load_block(equations, index, &block));
    deflation_add_rows(&equations->deflation, equations->first_row + block.first_row, block.rows);
  }
  PetscCall(deflation_factor(&equations->deflation, equations->comm, shift));
  if (equations->stored_block >= 0)
    deflation_transform_rows(&equations->deflation, locate_block(equations, equations->stored_block).rows);
  PetscFunctionReturn(0);
}

// The Gram matrices

static PetscErrorCode add_row_blocks(NormalEquations *equations, bool transposed) {
  JacobianBlock block;
  PetscFunctionBegin;
  for (int index = 0; index < equations->block_count; index++) {
    PetscCall(load_block(equations, index, &block));
    PetscCall(
        equations->gram->operations->add_panel(equations->gram, transposed ? dense_transpose(block.rows) : block.rows));
  }
  PetscFunctionReturn(0);
}

// Columns first .. first + width - 1 of J W, of which rank p takes the p-th run of `width / rank_count`.
typedef struct {
  int first, width_per_rank;
} ColumnSlab;

static DenseMatrix slice_for_rank(DenseMatrix rows, ColumnSlab slab, int rank) {
  const int first = MIN(slab.first + rank * slab.width_per_rank, rows.column_count);
  return dense_slice_columns(rows, first, MIN(slab.width_per_rank, rows.column_count - first));
}

// Fills outgoing[rank][row][column], for this rank's rows. Columns beyond those of J are zero.
static PetscErrorCode pack_slab(NormalEquations *equations, ColumnSlab slab, DenseMatrix outgoing) {
  JacobianBlock block;
  PetscFunctionBegin;
  dense_zero(equations->algebra, outgoing);
  for (int index = 0; index < equations->block_count; index++) {
    PetscCall(load_block(equations, index, &block));
    for (int rank = 0; rank < comm_get_size(equations->comm); rank++) {
      const DenseMatrix part = slice_for_rank(block.rows, slab, rank);
      const DenseMatrix rows =
          dense_slice_rows(outgoing, rank * equations->problem.row_count + block.first_row, part.row_count);
      dense_copy(equations->algebra, part, dense_slice_columns(rows, 0, part.column_count));
    }
  }
  PetscFunctionReturn(0);
}

// The transpose across ranks. `incoming`, which may overlap `outgoing`, gets this rank's columns of all rows.
static PetscErrorCode exchange_slab(const NormalEquations *equations, DenseMatrix outgoing, DenseMatrix incoming) {
  const int rank_count = comm_get_size(equations->comm), width = incoming.column_count;
  const int *first_rows = equations->first_rows;
  PetscFunctionBegin;
  if (rank_count == 1) PetscFunctionReturn(0);
  g_autofree double *sent = g_new(double, dense_count_entries(outgoing));
  g_autofree double *received = g_new(double, dense_count_entries(incoming));
  g_autofree int *send_counts = g_new(int, rank_count), *send_offsets = g_new(int, rank_count);
  g_autofree int *receive_counts = g_new(int, rank_count), *receive_offsets = g_new(int, rank_count);
  for (int rank = 0; rank < rank_count; rank++) {
    send_counts[rank] = equations->problem.row_count * width, send_offsets[rank] = rank * send_counts[rank];
    receive_counts[rank] = (first_rows[rank + 1] - first_rows[rank]) * width;
    receive_offsets[rank] = first_rows[rank] * width;
  }
  dense_download(equations->algebra, sent, outgoing);
  PetscCall(dense_synchronize(equations->algebra));
  PetscCallMPI(MPI_Alltoallv(sent, send_counts, send_offsets, MPI_DOUBLE, received, receive_counts, receive_offsets,
                             MPI_DOUBLE, equations->comm));
  dense_upload(equations->algebra, incoming, received);
  PetscFunctionReturn(0);
}

// J Jᵀ is a sum over the columns. A slab has about half as many entries as that matrix, over all ranks together.
static PetscErrorCode add_column_slabs(NormalEquations *equations) {
  constexpr int MIN_WIDTH = 256;  // for fast products
  const int rank_count = comm_get_size(equations->comm), column_count = equations->problem.column_count;
  const int height = equations->total_row_count, outgoing_height = rank_count * equations->problem.row_count;
  const int width = MIN(MAX(MIN_WIDTH, height / (2 * rank_count)), (column_count + rank_count - 1) / rank_count);
  double *panel = dense_reserve(equations->algebra, &equations->panel, (size_t)MAX(height, outgoing_height) * width);
  const DenseMatrix outgoing = dense_view_array(panel, outgoing_height, width, true);
  const DenseMatrix incoming = dense_view_array(panel, height, width, true);
  PetscFunctionBegin;
  for (int first = 0; first < column_count; first += rank_count * width) {
    PetscCall(pack_slab(equations, (ColumnSlab){first, width}, outgoing));
    PetscCall(exchange_slab(equations, outgoing, incoming));
    PetscCall(equations->gram->operations->add_panel(equations->gram, dense_transpose(incoming)));
  }
  PetscFunctionReturn(0);
}

PetscErrorCode normal_equations_assemble(NormalEquations *equations, int deflation_rank, double shift,
                                         GramStatistics *statistics) {
  const bool is_one_block = comm_get_size(equations->comm) == 1 && equations->block_count == 1;
  GramMatrix *gram = equations->gram;
  PetscFunctionBegin;
  if (equations->deflation.is_active) equations->stored_block = -1, equations->deflation.is_active = false;
  if (deflation_rank > 0) PetscCall(compute_deflation(equations, deflation_rank, shift));
  PetscCall(gram->operations->zero(gram));
  if (forms_row_gram(equations) && !is_one_block)
    PetscCall(add_column_slabs(equations));
  else
    PetscCall(add_row_blocks(equations, forms_row_gram(equations)));
  PetscCall(gram->operations->assemble(gram, &statistics->trace));
  statistics->deflated_trace = deflation_rank * pow(equations->deflation.threshold, 2);
  PetscFunctionReturn(0);
}

PetscErrorCode normal_equations_factor(NormalEquations *equations, double shift, bool *is_definite) {
  equations->shift = shift;
  return equations->gram->operations->factor(equations->gram, shift, is_definite);
}

// Solves. With A = J W, both replace z = `vector` by (AᵀA + λ)⁻¹ (Aᵀ r + λ z), where r = 0 unless `has_residuals`.

static PetscErrorCode solve_with_column_gram(NormalEquations *equations, bool has_residuals, DenseMatrix vector) {
  const DenseMatrix right_side = dense_view_vector(equations->work.data, vector.row_count);
  PetscFunctionBegin;
  dense_zero(equations->algebra, right_side);
  if (has_residuals) {
    PetscCall(add_jacobian_product(equations, 1, true, get_residuals(equations), right_side));
    PetscCall(sum_over_ranks(equations, right_side));
  }
  dense_add(equations->algebra, equations->shift, vector, right_side);
  PetscCall(equations->gram->operations->solve(equations->gram, right_side.data));
  dense_copy(equations->algebra, right_side, vector);
  PetscFunctionReturn(0);
}

static PetscErrorCode solve_with_row_gram(NormalEquations *equations, bool has_residuals, DenseMatrix vector) {
  const DenseMatrix multipliers = dense_view_vector(equations->work.data, equations->total_row_count);
  const DenseMatrix local = dense_slice_rows(multipliers, equations->first_row, equations->problem.row_count);
  PetscFunctionBegin;
  dense_zero(equations->algebra, multipliers);
  if (has_residuals) dense_copy(equations->algebra, get_residuals(equations), local);
  PetscCall(add_jacobian_product(equations, -1, false, vector, local));
  PetscCall(sum_over_ranks(equations, multipliers));
  PetscCall(equations->gram->operations->solve(equations->gram, multipliers.data));
  if (!is_root(equations->comm)) dense_zero(equations->algebra, vector);
  PetscCall(add_jacobian_product(equations, 1, true, local, vector));
  PetscCall(sum_over_ranks(equations, vector));
  PetscFunctionReturn(0);
}

static PetscErrorCode solve_with_gram(NormalEquations *equations, bool has_residuals, DenseMatrix vector) {
  return (forms_row_gram(equations) ? solve_with_row_gram : solve_with_column_gram)(equations, has_residuals, vector);
}

// For c = W y the exact matrix is AᵀA + λ WᵀW, and the factor has I for WᵀW. The relative difference is only λ / τ²,
// but it leaks large residuals into the small singular directions. Each step of iterative refinement reduces the error
// by that factor.
static PetscErrorCode refine_solution(NormalEquations *equations, DenseMatrix solution) {
  const double contraction = equations->shift / pow(equations->deflation.threshold, 2);
  const DenseMatrix update = dense_view_vector(equations->update.data, solution.row_count);
  const DenseMatrix scaled = dense_slice_rows(update, solution.row_count, solution.row_count);
  PetscFunctionBegin;
  dense_copy(equations->algebra, solution, update);
  for (int step = 1; step <= MAX_REFINEMENT_STEPS && pow(contraction, step) > MAX_DEFLATION_ERROR; step++) {
    dense_copy(equations->algebra, update, scaled);
    deflation_apply(&equations->deflation, false, scaled);
    deflation_apply(&equations->deflation, true, scaled);
    dense_add(equations->algebra, -1, scaled, update);
    PetscCall(solve_with_gram(equations, false, update));
    dense_add(equations->algebra, 1, update, solution);
  }
  PetscFunctionReturn(0);
}

PetscErrorCode normal_equations_solve(NormalEquations *equations, const double *step, double *correction) {
  const DenseMatrix solution = get_solution(equations);
  PetscFunctionBegin;
  upload_solution(equations, step);
  deflation_apply(&equations->deflation, true, solution);
  PetscCall(solve_with_gram(equations, true, solution));
  if (equations->deflation.is_active) PetscCall(refine_solution(equations, solution));
  deflation_apply(&equations->deflation, false, solution);
  download_solution(equations, correction);
  PetscCall(dense_synchronize(equations->algebra));
  PetscCallMPI(MPI_Bcast(correction, equations->problem.column_count, MPI_DOUBLE, 0, equations->comm));
  PetscFunctionReturn(0);
}

PetscErrorCode normal_equations_compute_inverse_column(NormalEquations *equations, int column, double *z,
                                                       double *local_product) {
  const DenseMatrix solution = get_solution(equations);
  const DenseMatrix product =
      dense_reserve_matrix(equations->algebra, &equations->panel, equations->problem.row_count, 1, false);
  PetscFunctionBegin;
  PetscCall(PetscArrayzero(z, equations->problem.column_count));
  z[column] = 1 / equations->shift;
  upload_solution(equations, z);
  PetscCall(solve_with_gram(equations, false, solution));
  download_solution(equations, z);
  dense_zero(equations->algebra, product);
  PetscCall(add_jacobian_product(equations, 1, false, solution, product));
  dense_download(equations->algebra, local_product, product);
  PetscCall(dense_synchronize(equations->algebra));
  PetscFunctionReturn(0);
}
