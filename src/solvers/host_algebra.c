// DenseOperations in host memory, by BLAS and LAPACK.
#include <glib.h>

#include "solvers/dense_algebra.h"
#include "solvers/lapack.h"

#define BLAStrsv_ PETSCBLAS(trsv, TRSV)
BLAS_EXTERN void BLAStrsv_(const char *, const char *, const char *, const PetscBLASInt *, const double *,
                           const PetscBLASInt *, double *, const PetscBLASInt *);

static const PetscBLASInt UNIT_STRIDE = 1;
static const double ONE = 1;

// A matrix as BLAS sees it: a row-major one is stored as its transpose.
typedef struct {
  PetscBLASInt rows, columns, stride;
  const char *operation;
} BlasLayout;

static BlasLayout get_layout(DenseMatrix matrix) {
  return matrix.is_row_major ? (BlasLayout){matrix.column_count, matrix.row_count, matrix.stride, "T"}
                             : (BlasLayout){matrix.row_count, matrix.column_count, matrix.stride, "N"};
}

static double *host_allocate(void *, size_t count) { return g_new(double, count); }
static void host_release(void *, double *data) { g_free(data); }
static void host_zero(void *, double *data, size_t count) { memset(data, 0, count * sizeof *data); }
static const char *host_synchronize(void *) { return nullptr; }

static void host_transfer(void *, double *destination, const double *source, size_t count) {
  memcpy(destination, source, count * sizeof *source);
}

static double host_sum_squares(void *, const double *data, int count) {
  return BLASdot_(&(PetscBLASInt){count}, data, &UNIT_STRIDE, data, &UNIT_STRIDE);
}

static void host_copy(void *, DenseMatrix a, DenseMatrix c) {
  const PetscBLASInt length = c.row_count, step = a.is_row_major ? a.stride : 1;
  for (int j = 0; j < c.column_count; j++)
    BLAScopy_(&length, dense_slice_columns(a, j, 1).data, &step, dense_slice_columns(c, j, 1).data, &UNIT_STRIDE);
}

static void host_axpy(void *, double alpha, DenseMatrix a, DenseMatrix c) {
  const PetscBLASInt length = c.row_count, step = a.is_row_major ? a.stride : 1;
  for (int j = 0; j < c.column_count; j++)
    BLASaxpy_(&length, &alpha, dense_slice_columns(a, j, 1).data, &step, dense_slice_columns(c, j, 1).data,
              &UNIT_STRIDE);
}

static void host_gemv(void *, double alpha, DenseMatrix a, const double *x, double *y) {
  const BlasLayout layout = get_layout(a);
  BLASgemv_(layout.operation, &layout.rows, &layout.columns, &alpha, a.data, &layout.stride, x, &UNIT_STRIDE, &ONE, y,
            &UNIT_STRIDE);
}

static void host_gemm(void *, double alpha, DenseMatrix a, DenseMatrix b, DenseMatrix c) {
  const BlasLayout left = get_layout(a), right = get_layout(b), result = get_layout(c);
  BLASgemm_(left.operation, right.operation, &result.rows, &result.columns, &(PetscBLASInt){a.column_count}, &alpha,
            a.data, &left.stride, b.data, &right.stride, &ONE, c.data, &result.stride);
}

static void host_syrk(void *, DenseMatrix a, DenseMatrix c) {
  const BlasLayout left = get_layout(dense_transpose(a)), result = get_layout(c);
  BLASsyrk_("L", left.operation, &result.rows, &(PetscBLASInt){a.row_count}, &ONE, a.data, &left.stride, &ONE, c.data,
            &result.stride);
}

static bool host_potrf(void *, DenseMatrix c) {
  const BlasLayout layout = get_layout(c);
  PetscBLASInt info;
  LAPACKpotrf_("L", &layout.rows, c.data, &layout.stride, &info);
  return info == 0;
}

static void host_trsv(void *, DenseMatrix l, bool transposed, double *x) {
  const BlasLayout layout = get_layout(l);
  BLAStrsv_("L", transposed ? "T" : "N", "N", &layout.rows, l.data, &layout.stride, x, &UNIT_STRIDE);
}

// For a row-major b this solves xᵀ lᵀ = bᵀ.
static void host_trsm(void *, DenseMatrix l, DenseMatrix b) {
  const BlasLayout layout = get_layout(b);
  BLAStrsm_(b.is_row_major ? "R" : "L", "L", layout.operation, "N", &layout.rows, &layout.columns, &ONE, l.data,
            &(PetscBLASInt){l.stride}, b.data, &layout.stride);
}

static const DenseOperations HOST_OPERATIONS = {.allocate = host_allocate,
                                                .release = host_release,
                                                .zero = host_zero,
                                                .upload = host_transfer,
                                                .download = host_transfer,
                                                .synchronize = host_synchronize,
                                                .sum_squares = host_sum_squares,
                                                .copy = host_copy,
                                                .axpy = host_axpy,
                                                .gemv = host_gemv,
                                                .gemm = host_gemm,
                                                .syrk = host_syrk,
                                                .potrf = host_potrf,
                                                .trsv = host_trsv,
                                                .trsm = host_trsm};

const DenseAlgebra HOST_ALGEBRA = {.operations = &HOST_OPERATIONS, .is_addressable_by_mpi = true};
