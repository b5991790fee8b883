// The Gauss-Newton matrix in distributed AIJ format, for a sparse Cholesky factorisation or the PC that -pc_type
// selects.
#include <math.h>

#include "methods/spline/loss/assembly.h"
#include "methods/spline/pc/preconditioner.h"
#include "methods/spline/pc/sparse_cholesky.h"
#include "solvers/band_cholesky.h"

// Costs in the multiplications of a tensor operator, and memory in bytes.
static const struct {
  double border_ratio;             // of the boundary of an interior subdomain to its separator
  double factor;                   // per multiplication of the factorisation
  double matrix_entry;             // per entry inserted into the AIJ matrix
  double solve_entry;              // per entry of the factor
  double fill_bytes, entry_bytes;  // per entry of the factor, and of the matrix
} SPARSE_COSTS = {
    .border_ratio = 3, .factor = 0.5, .matrix_entry = 600, .solve_entry = 15, .fill_bytes = 16, .entry_bytes = 70};

// Models nested dissection, which recursively bisects the longest axis by a separator as thick as the degree.
static PreconditionerCosts estimate_costs(const SplineObjective *objective, bool modal) {
  const SplineWindow *window = objective->space->window;
  double sizes[SPLINE_MAX_AXES] = {}, subdomain_count = modal ? window->bases[window->axis_count - 1].size : 1,
         work = 0, fill = 0, entries = stencil_estimate_entries(window, modal), block_count = subdomain_count;
  double unknowns = (double)window_count_coefficients(window);
  for (int axis = 0; axis < window->axis_count; axis++) sizes[axis] = window->bases[axis].size;
  for (bool divisible = true; divisible; subdomain_count *= 2) {
    int longest = 0;
    for (int axis = 0; axis < window->axis_count - modal; axis++)
      if (sizes[axis] / window->bases[axis].degree > sizes[longest] / window->bases[longest].degree) longest = axis;
    double separator = unknowns / subdomain_count * MIN(window->bases[longest].degree / sizes[longest], 1);
    double border = (subdomain_count > block_count ? SPARSE_COSTS.border_ratio : 1) * separator;
    work += subdomain_count * separator * border * border;
    fill += subdomain_count * separator * border;
    divisible = sizes[longest] > 2 * window->bases[longest].degree;
    sizes[longest] /= 2;
  }
  double ranks = sparse_cholesky_count_ranks(window->owner_count),
         bytes = (SPARSE_COSTS.fill_bytes * fill + SPARSE_COSTS.entry_bytes * entries) / ranks;
  return (PreconditionerCosts){(SPARSE_COSTS.factor * work + stencil_estimate_cost(objective, modal)) / ranks +
                                   SPARSE_COSTS.matrix_entry * entries,
                               SPARSE_COSTS.solve_entry * fill / ranks,
                               entries / ranks < PETSC_MAX_INT ? bytes : INFINITY};
}

typedef struct {
  SplineSpace *space;
  bool modal;
  StencilMatrix *stencil;
  PetscInt *numbering;
  PC pc;
} SparsePreconditioner;

static PetscErrorCode create_sparse(SplineObjective *objective, const double *modes, void **data) {
  SplineSpace *space = objective->space;
  SparsePreconditioner *sparse = *data = g_new(SparsePreconditioner, 1);
  PetscFunctionBeginUser;
  *sparse = (SparsePreconditioner){space, modes, stencil_create(objective, modes),
                                   .numbering = halo_create_indices(&space->halo)};
  for (size_t i = 0; i < halo_get_length(&space->halo); i++) {
    int multi_index[SPLINE_MAX_AXES];
    if (sparse->numbering[i] < 0) continue;
    int field = window_unravel_index(space->window, sparse->numbering[i], multi_index);
    if (!space_is_free(space, field, multi_index)) sparse->numbering[i] = -1;
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode add_row(void *matrix, PetscInt row, PetscInt count, const PetscInt *columns,
                              const double *values) {
  return MatSetValues(matrix, 1, &row, count, columns, values, ADD_VALUES);
}

static PetscErrorCode assemble_matrix(const SparsePreconditioner *sparse, Mat *matrix) {
  const SplineSpace *space = sparse->space;
  PetscInt owned, total, first, end;
  Mat transpose;
  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(space->free_mask, &owned));
  PetscCall(VecGetSize(space->free_mask, &total));
  PetscCall(VecGetOwnershipRange(space->free_mask, &first, &end));
  PetscInt width = (PetscInt)ceil(stencil_estimate_entries(space->window, sparse->modal) / total);
  PetscCall(MatCreateAIJ(space->comm, owned, owned, total, total, MIN(width, owned), nullptr, MIN(width, total - owned),
                         nullptr, matrix));
  PetscCall(stencil_visit_rows(sparse->stencil, sparse->numbering, add_row, *matrix));
  for (PetscInt row = first; row < end; row++) PetscCall(MatSetValue(*matrix, row, row, 0, ADD_VALUES));
  PetscCall(MatAssemblyBegin(*matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatTranspose(*matrix, MAT_INITIAL_MATRIX, &transpose));
  PetscCall(MatAXPY(*matrix, 1, transpose, UNKNOWN_NONZERO_PATTERN));
  PetscCall(MatDestroy(&transpose));
  PetscFunctionReturn(0);
}

static PetscErrorCode shift_diagonal(Mat matrix, int attempt) {
  Vec diagonal;
  PetscInt count;
  double *values;
  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(matrix, &diagonal, nullptr));
  PetscCall(MatGetDiagonal(matrix, diagonal));
  PetscCall(VecGetLocalSize(diagonal, &count));
  PetscCall(VecGetArray(diagonal, &values));
  for (PetscInt i = 0; i < count; i++) values[i] = band_shift_diagonal(values[i], attempt);
  PetscCall(VecRestoreArray(diagonal, &values));
  PetscCall(MatDiagonalSet(matrix, diagonal, INSERT_VALUES));
  PetscCall(MatSetOption(matrix, MAT_SPD, PETSC_TRUE));
  PetscCall(VecDestroy(&diagonal));
  PetscFunctionReturn(0);
}

static PetscErrorCode set_up_sparse(void *data) {
  SparsePreconditioner *sparse = data;
  Mat matrix;
  bool definite = false;
  PetscFunctionBeginUser;
  PetscCall(PCDestroy(&sparse->pc));
  stencil_assemble(sparse->stencil);
  PetscCall(assemble_matrix(sparse, &matrix));
  for (int attempt = 0; attempt < BAND_MAX_FACTOR_ATTEMPTS && !definite; attempt++) {
    PetscCall(shift_diagonal(matrix, attempt));
    PetscCall(PCDestroy(&sparse->pc));
    PetscCall(sparse_cholesky_create_pc(sparse->space->comm, sparse->space->options->uses_petsc_options, &sparse->pc));
    PetscCall(PCSetOperators(sparse->pc, matrix, matrix));
    PetscCall(PCSetUp(sparse->pc));
    PetscCall(sparse_cholesky_check_definite(sparse->pc, &definite));
  }
  PetscCall(MatDestroy(&matrix));
  PetscCheck(definite, sparse->space->comm, PETSC_ERR_MAT_CH_ZRPVT,
             "the sparse factorisation of the Gauss-Newton matrix failed after %d diagonal shifts",
             BAND_MAX_FACTOR_ATTEMPTS);
  PetscFunctionReturn(0);
}

static PetscErrorCode apply_sparse(void *data, Vec residual, Vec correction) {
  SparsePreconditioner *sparse = data;
  PetscFunctionBeginUser;
  PetscCall(PCApply(sparse->pc, residual, correction));
  PetscCall(VecPointwiseMult(correction, correction, sparse->space->free_mask));
  PetscFunctionReturn(0);
}

static PetscErrorCode destroy_sparse(void *data) {
  SparsePreconditioner *sparse = data;
  PetscFunctionBeginUser;
  stencil_destroy(sparse->stencil);
  PetscCall(PCDestroy(&sparse->pc));
  g_free(sparse->numbering);
  g_free(sparse);
  PetscFunctionReturn(0);
}

const SplinePreconditioner sparse_preconditioner = {estimate_costs, create_sparse, set_up_sparse, apply_sparse,
                                                    destroy_sparse};
