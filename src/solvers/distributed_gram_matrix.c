// A rank multiplies its own panel, one strip of columns at a time, and each strip is reduced onto the owners of its
// blocks. That sends size²/2 entries per rank and panel, which is less than redistributing a tall panel for PDSYRK.
#include "solvers/distributed_gram_matrix.h"

#include <glib.h>
#include <math.h>

#include "parallel/broadcast.h"

// ScaLAPACK and the BLACS install no header. The last argument of PDPOTRF is the length of Fortran's string.
int Csys2blacs_handle(MPI_Comm comm);
void Cfree_blacs_system_handle(int handle);
void Cblacs_gridinit(int *context, const char *order, int row_count, int column_count);
void Cblacs_gridexit(int context);
int numroc_(const int *size, const int *block_size, const int *process, const int *first_process,
            const int *process_count);
void pdpotrf_(const char *triangle, const int *size, double *a, const int *a_row, const int *a_column,
              const int *a_descriptor, int *info, size_t);
void pdtrsv_(const char *triangle, const char *operation, const char *diagonal, const int *size, const double *a,
             const int *a_row, const int *a_column, const int *a_descriptor, double *x, const int *x_row,
             const int *x_column, const int *x_descriptor, const int *x_step);

static constexpr int BLOCK_SIZE = 128;
// A process of the grid has at least this many blocks in each direction. Further ranks only contribute panels.
static constexpr int MIN_BLOCKS_PER_PROCESS = 2;
// Wider strips make faster products. A strip is at most this fraction of a rank's part of the matrix, or one block.
static constexpr double MAX_STRIP_FRACTION = 0.25;
static constexpr int DESCRIPTOR_LENGTH = 9;
static const int ONE = 1;

// Rank r is process (r / column_count, r % column_count).
typedef struct {
  int row_count, column_count;
} ProcessGrid;

typedef struct {
  GramMatrix base;
  ProcessGrid grid;
  int process_row, process_column;  // process_row ≥ grid.row_count outside the grid
  int system_handle, context;       // of the BLACS
  int strip_width;
  DenseMatrix sum, factor;  // this rank's blocks
  double *strip, *message, *local_vector;
} DistributedGramMatrix;

// The most processes that `size` can occupy, in a grid that is at most four times as wide as it is high.
static ProcessGrid choose_grid(MPI_Comm comm, int size) {
  const int rank_count = comm_get_size(comm), max_side = MAX(1, size / (MIN_BLOCKS_PER_PROCESS * BLOCK_SIZE));
  ProcessGrid best = {1, 1};
  for (int rows = 1; rows * rows <= rank_count && rows <= max_side; rows++) {
    const int columns = MIN(MIN(rank_count / rows, max_side), 4 * rows);
    if (rows * columns >= best.row_count * best.column_count) best = (ProcessGrid){rows, columns};
  }
  return best;
}

static int choose_strip_width(ProcessGrid grid, int size) {
  return BLOCK_SIZE * MAX(1, (int)(MAX_STRIP_FRACTION * size / (grid.row_count * grid.column_count * BLOCK_SIZE)));
}

// How many of the indices 0 .. size - 1 belong to `process`.
static int count_local_indices(int size, int process, int process_count) {
  return process < process_count ? numroc_(&size, &BLOCK_SIZE, &process, &(int){0}, &process_count) : 0;
}

static int get_global_index(int local_index, int process, int process_count) {
  return (local_index / BLOCK_SIZE * process_count + process) * BLOCK_SIZE + local_index % BLOCK_SIZE;
}

static size_t count_bytes(ProcessGrid grid, int size, int process_row, int process_column) {
  const size_t rows = count_local_indices(size, process_row, grid.row_count);
  const size_t columns = count_local_indices(size, process_column, grid.column_count);
  const size_t message_length = (size_t)count_local_indices(size, 0, grid.row_count) * BLOCK_SIZE;
  return sizeof(double) * (2 * rows * columns + (size_t)size * choose_strip_width(grid, size) + message_length + rows);
}

double distributed_gram_matrix_estimate_bytes(MPI_Comm comm, int size) {
  return (double)count_bytes(choose_grid(comm, size), size, 0, 0);
}

static bool is_in_grid(const DistributedGramMatrix *matrix) { return matrix->process_row < matrix->grid.row_count; }

static void fill_descriptor(const DistributedGramMatrix *matrix, int column_count,
                            int descriptor[static DESCRIPTOR_LENGTH]) {
  const int entries[DESCRIPTOR_LENGTH] = {
      1, matrix->context, matrix->base.size, column_count, BLOCK_SIZE, BLOCK_SIZE, 0, 0, matrix->sum.stride};
  memcpy(descriptor, entries, sizeof entries);
}

static PetscErrorCode zero_distributed(GramMatrix *base) {
  dense_zero(HOST_ALGEBRA, ((DistributedGramMatrix *)base)->sum);
  return 0;
}

// `column` is the block column whose first row and column have the global index `first`. Adds the sum over the ranks of
// its blocks in one process row to their owner's part of the matrix.
static PetscErrorCode reduce_blocks(const DistributedGramMatrix *matrix, DenseMatrix column, int first,
                                    int process_row) {
  const ProcessGrid grid = matrix->grid;
  const int process_column = first / BLOCK_SIZE % grid.column_count;
  const int owner = process_row * grid.column_count + process_column;
  const int first_row = count_local_indices(first, process_row, grid.row_count);
  const int row_count = count_local_indices(matrix->base.size, process_row, grid.row_count) - first_row;
  const DenseMatrix message = dense_view_array(matrix->message, row_count, column.column_count, false);
  const bool is_owner = comm_get_rank(matrix->base.comm) == owner;
  PetscFunctionBegin;
  if (row_count == 0) PetscFunctionReturn(0);
  for (int row = 0; row < row_count; row += BLOCK_SIZE) {
    const int global_row = get_global_index(first_row + row, process_row, grid.row_count);
    const int height = MIN(BLOCK_SIZE, row_count - row);
    dense_copy(HOST_ALGEBRA, dense_slice_rows(column, global_row - first, height),
               dense_slice_rows(message, row, height));
  }
  PetscCallMPI(MPI_Reduce(is_owner ? MPI_IN_PLACE : message.data, message.data, (int)dense_count_entries(message),
                          MPI_DOUBLE, MPI_SUM, owner, matrix->base.comm));
  if (!is_owner) PetscFunctionReturn(0);
  const int first_column = count_local_indices(first, process_column, grid.column_count);
  dense_add(
      HOST_ALGEBRA, 1, message,
      dense_slice_columns(dense_slice_rows(matrix->sum, first_row, row_count), first_column, column.column_count));
  PetscFunctionReturn(0);
}

// The columns first .. first + strip_width - 1 of panelᵀ panel, from the diagonal down.
static DenseMatrix compute_strip(const DistributedGramMatrix *matrix, DenseMatrix panel, int first) {
  const int height = matrix->base.size - first, width = MIN(matrix->strip_width, height);
  const DenseMatrix strip = dense_view_array(matrix->strip, height, width, false);
  const DenseMatrix columns = dense_slice_columns(panel, first, width);
  dense_zero(HOST_ALGEBRA, strip);
  dense_add_gram(HOST_ALGEBRA, columns, dense_slice_rows(strip, 0, width));
  dense_add_product(HOST_ALGEBRA, 1, dense_transpose(dense_slice_columns(panel, first + width, height - width)),
                    columns, dense_slice_rows(strip, width, height - width));
  return strip;
}

static PetscErrorCode add_distributed_panel(GramMatrix *base, DenseMatrix panel) {
  const DistributedGramMatrix *matrix = (DistributedGramMatrix *)base;
  PetscFunctionBegin;
  for (int first = 0; first < base->size; first += matrix->strip_width) {
    const DenseMatrix strip = compute_strip(matrix, panel, first);
    for (int offset = 0; offset < strip.column_count; offset += BLOCK_SIZE) {
      const DenseMatrix column = dense_slice_columns(dense_slice_rows(strip, offset, strip.row_count - offset), offset,
                                                     MIN(BLOCK_SIZE, strip.column_count - offset));
      for (int process_row = 0; process_row < matrix->grid.row_count; process_row++)
        PetscCall(reduce_blocks(matrix, column, first + offset, process_row));
    }
  }
  PetscFunctionReturn(0);
}

// The entry of `blocks` on the diagonal of the matrix in this local row, or nullptr if another rank has it.
static double *find_diagonal_entry(const DistributedGramMatrix *matrix, DenseMatrix blocks, int row) {
  const int index = get_global_index(row, matrix->process_row, matrix->grid.row_count);
  if (index / BLOCK_SIZE % matrix->grid.column_count != matrix->process_column) return nullptr;
  const int column = count_local_indices(index, matrix->process_column, matrix->grid.column_count);
  return dense_slice_columns(blocks, column, 1).data + row;
}

static PetscErrorCode assemble_distributed(GramMatrix *base, double *trace) {
  const DistributedGramMatrix *matrix = (DistributedGramMatrix *)base;
  PetscFunctionBegin;
  *trace = 0;
  for (int row = 0; row < matrix->sum.row_count; row++) {
    const double *entry = find_diagonal_entry(matrix, matrix->sum, row);
    if (entry) *trace += *entry;
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, trace, 1, MPI_DOUBLE, MPI_SUM, base->comm));
  PetscFunctionReturn(0);
}

static PetscErrorCode factor_distributed(GramMatrix *base, double shift, bool *is_definite) {
  const DistributedGramMatrix *matrix = (DistributedGramMatrix *)base;
  int descriptor[DESCRIPTOR_LENGTH], info = 0;
  PetscFunctionBegin;
  dense_copy(HOST_ALGEBRA, matrix->sum, matrix->factor);
  for (int row = 0; row < matrix->factor.row_count; row++) {
    double *entry = find_diagonal_entry(matrix, matrix->factor, row);
    if (entry) *entry += shift;
  }
  fill_descriptor(matrix, base->size, descriptor);
  if (is_in_grid(matrix)) pdpotrf_("L", &base->size, matrix->factor.data, &ONE, &ONE, descriptor, &info, 1);
  PetscCheck(info >= 0, PETSC_COMM_SELF, PETSC_ERR_LIB, "PDPOTRF rejected its argument %d", -info);
  *is_definite = info == 0;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, is_definite, 1, MPI_C_BOOL, MPI_LAND, base->comm));
  PetscFunctionReturn(0);
}

// The vector is distributed over process column 0. Each entry of the final sum has one term that is not zero.
static PetscErrorCode solve_distributed(GramMatrix *base, double *vector) {
  const DistributedGramMatrix *matrix = (DistributedGramMatrix *)base;
  const int row_count = matrix->process_column == 0 ? matrix->sum.row_count : 0;
  int descriptor[DESCRIPTOR_LENGTH], vector_descriptor[DESCRIPTOR_LENGTH];
  PetscFunctionBegin;
  fill_descriptor(matrix, base->size, descriptor);
  fill_descriptor(matrix, 1, vector_descriptor);
  for (int row = 0; row < row_count; row++)
    matrix->local_vector[row] = vector[get_global_index(row, matrix->process_row, matrix->grid.row_count)];
  for (int pass = 0; pass < 2 && is_in_grid(matrix); pass++)
    pdtrsv_("L", pass == 0 ? "N" : "T", "N", &base->size, matrix->factor.data, &ONE, &ONE, descriptor,
            matrix->local_vector, &ONE, &ONE, vector_descriptor, &ONE);
  PetscCall(PetscArrayzero(vector, base->size));
  for (int row = 0; row < row_count; row++)
    vector[get_global_index(row, matrix->process_row, matrix->grid.row_count)] = matrix->local_vector[row];
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, vector, base->size, MPI_DOUBLE, MPI_SUM, base->comm));
  PetscFunctionReturn(0);
}

static void destroy_distributed(GramMatrix *base) {
  g_autofree DistributedGramMatrix *matrix = (DistributedGramMatrix *)base;
  if (is_in_grid(matrix)) Cblacs_gridexit(matrix->context);
  Cfree_blacs_system_handle(matrix->system_handle);
  g_free(matrix->sum.data);
  g_free(matrix->factor.data);
  g_free(matrix->strip);
  g_free(matrix->message);
  g_free(matrix->local_vector);
}

GramMatrix *distributed_gram_matrix_create(MPI_Comm comm, int size) {
  static const GramMatrixOperations operations = {zero_distributed,   add_distributed_panel, assemble_distributed,
                                                  factor_distributed, solve_distributed,     destroy_distributed};
  const ProcessGrid grid = choose_grid(comm, size);
  const int process_row = comm_get_rank(comm) / grid.column_count;
  const int process_column = comm_get_rank(comm) % grid.column_count, strip_width = choose_strip_width(grid, size);
  const int rows = count_local_indices(size, process_row, grid.row_count);
  const int columns = count_local_indices(size, process_column, grid.column_count);
  DistributedGramMatrix *matrix = g_new(DistributedGramMatrix, 1);
  *matrix = (DistributedGramMatrix){
      .base = {&operations, comm, size, count_bytes(grid, size, process_row, process_column)},
      .grid = grid,
      .process_row = process_row,
      .process_column = process_column,
      .system_handle = Csys2blacs_handle(comm),
      .strip_width = strip_width,
      .sum = dense_view_array(g_new(double, (size_t)rows *columns + 1), rows, columns, false),
      .factor = dense_view_array(g_new(double, (size_t)rows *columns + 1), rows, columns, false),
      .strip = g_new(double, (size_t)size *strip_width),
      .message = g_new(double, (size_t)count_local_indices(size, 0, grid.row_count) * BLOCK_SIZE),
      .local_vector = g_new0(double, rows + 1)};
  matrix->context = matrix->system_handle;
  Cblacs_gridinit(&matrix->context, "Row", grid.row_count, grid.column_count);
  return &matrix->base;
}
