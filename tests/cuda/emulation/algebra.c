// cuBLAS and cuSOLVER, by the BLAS and LAPACK whose conventions they follow.
#include <cublas_v2.h>
#include <cusolverDn.h>

#include "emulation.h"

// The last arguments are the lengths of Fortran's strings.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DECLARE_GEMM(name, Real)                                                                           \
  void name(const char *, const char *, const int *, const int *, const int *, const Real *, const Real *, \
            const int *, const Real *, const int *, const Real *, Real *, const int *, size_t, size_t);
// NOLINTEND(bugprone-macro-parentheses)
DECLARE_GEMM(sgemm_, float)
DECLARE_GEMM(dgemm_, double)
void dsyrk_(const char *, const char *, const int *, const int *, const double *, const double *, const int *,
            const double *, double *, const int *, size_t, size_t);
void dpotrf_(const char *, const int *, double *, const int *, int *, size_t);
void dtrsm_(const char *, const char *, const char *, const char *, const int *, const int *, const double *,
            const double *, const int *, double *, const int *, size_t, size_t, size_t, size_t);

struct cublasContext {
  CUstream stream;
};

struct cusolverDnContext {
  CUstream stream;
};

// Column-major.
typedef struct {
  const void *data;
  int rows, columns, stride;
  size_t size;  // of an entry
} Matrix;

static Matrix get_stored_matrix(const void *data, cublasOperation_t operation, int rows, int columns, int stride,
                                size_t size) {
  return operation == CUBLAS_OP_N ? (Matrix){data, rows, columns, stride, size}
                                  : (Matrix){data, columns, rows, stride, size};
}

static bool check_access(Matrix matrix, bool reads, bool writes) {
  if (matrix.rows < 1 || matrix.columns < 1 || matrix.stride < matrix.rows)
    report_fault("a matrix is empty, or its stride is below its row count");
  for (size_t j = 0; j < (size_t)matrix.columns && !has_fault(); j++) {
    char *column = (char *)matrix.data + j * matrix.stride * matrix.size;
    if (reads) memory_read(column, matrix.rows * matrix.size);
    if (writes) memory_write(column, matrix.rows * matrix.size);
  }
  return !has_fault();
}

static const char *get_operation_letter(cublasOperation_t operation) { return operation == CUBLAS_OP_N ? "N" : "T"; }
static const char *get_triangle_letter(cublasFillMode_t mode) { return mode == CUBLAS_FILL_MODE_LOWER ? "L" : "U"; }

// cuBLAS

static cublasStatus_t make_blas_status(bool succeeded) {
  return succeeded ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

const char *cublasGetStatusString([[maybe_unused]] cublasStatus_t status) {
  const char *text;
  cuGetErrorString(CUDA_ERROR_LAUNCH_FAILED, &text);
  return text;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  return make_blas_status((*handle = g_new0(struct cublasContext, 1)));
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return g_free(handle), make_blas_status(true); }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return make_blas_status((handle->stream = stream));
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
  return make_blas_status(handle->stream && bytes > 0 && (uintptr_t)workspace % 256 == 0);
}

typedef struct {
  cublasOperation_t first, second;
  int m, n, k;
  double alpha, beta;
  Matrix a, b, c;
} Gemm;

static void run_gemm(const void *arguments) {
  const Gemm g = *(const Gemm *)arguments;
  if (!check_access(g.a, true, false) || !check_access(g.b, true, false) || !check_access(g.c, g.beta != 0, true))
    return;
  dgemm_(get_operation_letter(g.first), get_operation_letter(g.second), &g.m, &g.n, &g.k, &g.alpha, g.a.data,
         &g.a.stride, g.b.data, &g.b.stride, &g.beta, (double *)g.c.data, &g.c.stride, 1, 1);
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t first, cublasOperation_t second, int m, int n,
                           int k, const double *alpha, const double *a, int a_stride, const double *b, int b_stride,
                           const double *beta, double *c, int c_stride) {
  const Gemm gemm = {first,
                     second,
                     m,
                     n,
                     k,
                     *alpha,
                     *beta,
                     get_stored_matrix(a, first, m, k, a_stride, sizeof *a),
                     get_stored_matrix(b, second, k, n, b_stride, sizeof *b),
                     {c, m, n, c_stride, sizeof *c}};
  return make_blas_status(enqueue(handle->stream, run_gemm, &gemm, sizeof gemm));
}

cublasStatus_t cublasDgemv(cublasHandle_t handle, cublasOperation_t operation, int m, int n, const double *alpha,
                           const double *a, int stride, const double *x, int x_step, const double *beta, double *y,
                           int y_step) {
  const int rows = operation == CUBLAS_OP_N ? m : n, depth = m + n - rows;
  if (x_step != 1 || y_step != 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  return cublasDgemm(handle, operation, CUBLAS_OP_N, rows, 1, depth, alpha, a, stride, x, depth, beta, y, rows);
}

typedef struct {
  cublasFillMode_t mode;
  cublasOperation_t operation;
  int k;
  double alpha, beta;
  Matrix a, c;
} Syrk;

static void run_syrk(const void *arguments) {
  const Syrk s = *(const Syrk *)arguments;
  if (check_access(s.a, true, false) && check_access(s.c, s.beta != 0, true))
    dsyrk_(get_triangle_letter(s.mode), get_operation_letter(s.operation), &s.c.rows, &s.k, &s.alpha, s.a.data,
           &s.a.stride, &s.beta, (double *)s.c.data, &s.c.stride, 1, 1);
}

cublasStatus_t cublasDsyrk(cublasHandle_t handle, cublasFillMode_t mode, cublasOperation_t operation, int n, int k,
                           const double *alpha, const double *a, int a_stride, const double *beta, double *c,
                           int c_stride) {
  const Syrk syrk = {mode,
                     operation,
                     k,
                     *alpha,
                     *beta,
                     get_stored_matrix(a, operation, n, k, a_stride, sizeof *a),
                     {c, n, n, c_stride, sizeof *c}};
  return make_blas_status(enqueue(handle->stream, run_syrk, &syrk, sizeof syrk));
}

typedef struct {
  Matrix x, y;
  double *result;
} Dot;

static void run_dot(const void *arguments) {
  const Dot *dot = arguments;
  if (!check_access(dot->x, true, false) || !check_access(dot->y, true, false)) return;
  *dot->result = 0;
  for (int i = 0; i < dot->x.rows; i++)
    *dot->result += ((const double *)dot->x.data)[i] * ((const double *)dot->y.data)[i];
}

cublasStatus_t cublasDdot(cublasHandle_t handle, int n, const double *x, int x_step, const double *y, int y_step,
                          double *result) {
  const Dot dot = {{x, n, 1, n, sizeof *x}, {y, n, 1, n, sizeof *y}, result};
  if (x_step != 1 || y_step != 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  return make_blas_status(enqueue(handle->stream, run_dot, &dot, sizeof dot) && drain_queue());
}

typedef struct {
  cublasOperation_t operation;
  double alpha, beta;
  Matrix a, c;
} Geam;

static void run_geam(const void *arguments) {
  const Geam g = *(const Geam *)arguments;
  if (!check_access(g.a, true, false) || !check_access(g.c, g.beta != 0, true)) return;
  for (size_t j = 0; j < (size_t)g.c.columns; j++)
    for (size_t i = 0; i < (size_t)g.c.rows; i++) {
      const double a = ((const double *)g.a.data)[g.operation == CUBLAS_OP_N ? i + j * g.a.stride : j + i * g.a.stride];
      double *c = (double *)g.c.data + i + j * g.c.stride;
      *c = g.alpha * a + (g.beta != 0 ? g.beta * *c : 0);
    }
}

// Only the in-place form, with b = c.
cublasStatus_t cublasDgeam(cublasHandle_t handle, cublasOperation_t first, cublasOperation_t second, int m, int n,
                           const double *alpha, const double *a, int a_stride, const double *beta, const double *b,
                           int b_stride, double *c, int c_stride) {
  const Geam geam = {
      first, *alpha, *beta, get_stored_matrix(a, first, m, n, a_stride, sizeof *a), {c, m, n, c_stride, sizeof *c}};
  if (second != CUBLAS_OP_N || b != c || b_stride != c_stride) return CUBLAS_STATUS_NOT_SUPPORTED;
  return make_blas_status(enqueue(handle->stream, run_geam, &geam, sizeof geam));
}

typedef struct {
  cublasSideMode_t side;
  cublasFillMode_t mode;
  cublasOperation_t operation;
  double alpha;
  Matrix a, b;
} Trsm;

static void run_trsm(const void *arguments) {
  const Trsm t = *(const Trsm *)arguments;
  if (check_access(t.a, true, false) && check_access(t.b, true, true))
    dtrsm_(t.side == CUBLAS_SIDE_LEFT ? "L" : "R", get_triangle_letter(t.mode), get_operation_letter(t.operation), "N",
           &t.b.rows, &t.b.columns, &t.alpha, t.a.data, &t.a.stride, (double *)t.b.data, &t.b.stride, 1, 1, 1, 1);
}

cublasStatus_t cublasDtrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t mode,
                           cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n, const double *alpha,
                           const double *a, int a_stride, double *b, int b_stride) {
  const int order = side == CUBLAS_SIDE_LEFT ? m : n;
  const Trsm trsm = {
      side, mode, operation, *alpha, {a, order, order, a_stride, sizeof *a}, {b, m, n, b_stride, sizeof *b}};
  if (diagonal != CUBLAS_DIAG_NON_UNIT) return CUBLAS_STATUS_NOT_SUPPORTED;
  return make_blas_status(enqueue(handle->stream, run_trsm, &trsm, sizeof trsm));
}

cublasStatus_t cublasDtrsv(cublasHandle_t handle, cublasFillMode_t mode, cublasOperation_t operation,
                           cublasDiagType_t diagonal, int n, const double *a, int stride, double *x, int step) {
  if (step != 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  return cublasDtrsm(handle, CUBLAS_SIDE_LEFT, mode, operation, diagonal, n, 1, &(double){1}, a, stride, x, n);
}

// cuSOLVER

static cusolverStatus_t make_solver_status(bool succeeded) {
  return succeeded ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
  return make_solver_status((*handle = g_new0(struct cusolverDnContext, 1)));
}
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) { return g_free(handle), make_solver_status(true); }
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return make_solver_status((handle->stream = stream));
}

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t handle, [[maybe_unused]] cublasFillMode_t mode, int n,
                                             double *a, int stride, int *length) {
  *length = 3 * n;
  return make_solver_status(handle && a && stride >= n);
}

typedef struct {
  cublasFillMode_t mode;
  Matrix a, workspace;
  int *status;
} Cholesky;

static void run_potrf(const void *arguments) {
  const Cholesky c = *(const Cholesky *)arguments;
  if (check_access(c.a, true, true) && check_access(c.workspace, false, true) &&
      memory_write(c.status, sizeof *c.status))
    dpotrf_(get_triangle_letter(c.mode), &c.a.rows, (double *)c.a.data, &c.a.stride, c.status, 1);
}

cusolverStatus_t cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t mode, int n, double *a, int stride,
                                  double *workspace, int length, int *status) {
  const Cholesky cholesky = {mode, {a, n, n, stride, sizeof *a}, {workspace, length, 1, length, sizeof *a}, status};
  return make_solver_status(length >= 3 * n && enqueue(handle->stream, run_potrf, &cholesky, sizeof cholesky));
}
