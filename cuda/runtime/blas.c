// cuBLAS and cuSOLVER. They take column-major matrices, and so see a row-major one as its transpose.
#include <math.h>
#include <string.h>

#include "cuda/runtime/gpu_impl.h"

// The size that cuBLAS recommends for Hopper.
static constexpr size_t BLAS_WORKSPACE_BYTES = (size_t)32 << 20;
// Doubles that hold the status of a call and keep cuSOLVER's workspace, which follows them, aligned.
static constexpr int STATUS_LENGTH = 32;

static const double ONE = 1;

static bool check_blas_status(Gpu *gpu, const char *function, cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    gpu_fail(gpu, "%s failed: %s", function, gpu->call.cublasGetStatusString(status));
  return status == CUBLAS_STATUS_SUCCESS;
}

static bool check_solver_status(Gpu *gpu, const char *function, cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS) gpu_fail(gpu, "%s failed with status %d", function, (int)status);
  return status == CUSOLVER_STATUS_SUCCESS;
}

#define BLAS(gpu, function, ...) \
  (void)(!(gpu)->failed && check_blas_status(gpu, #function, (gpu)->call.function(__VA_ARGS__)))
#define SOLVER(gpu, function, ...) \
  (void)(!(gpu)->failed && check_solver_status(gpu, #function, (gpu)->call.function(__VA_ARGS__)))

// Setting the stream resets the workspace, so it comes first.
void blas_create(Gpu *gpu) {
  gpu->blas_space = gpu_allocate(gpu, BLAS_WORKSPACE_BYTES);
  BLAS(gpu, cublasCreate, &gpu->blas);
  BLAS(gpu, cublasSetStream, gpu->blas, gpu->stream);
  BLAS(gpu, cublasSetWorkspace, gpu->blas, gpu->blas_space, BLAS_WORKSPACE_BYTES);
  SOLVER(gpu, cusolverDnCreate, &gpu->solver);
  SOLVER(gpu, cusolverDnSetStream, gpu->solver, gpu->stream);
}

void blas_destroy(Gpu *gpu) {
  if (gpu->solver) gpu->call.cusolverDnDestroy(gpu->solver);
  if (gpu->blas) gpu->call.cublasDestroy(gpu->blas);
  gpu_free(gpu, gpu->solver_space);
  gpu_free(gpu, gpu->blas_space);
}

// DenseOperations

static cublasOperation_t get_operation(DenseMatrix matrix) { return matrix.is_row_major ? CUBLAS_OP_T : CUBLAS_OP_N; }
static DenseMatrix get_stored_matrix(DenseMatrix matrix) {
  return matrix.is_row_major ? dense_transpose(matrix) : matrix;
}

static double *device_allocate(void *gpu, size_t count) { return gpu_allocate(gpu, count * sizeof(double)); }
static void device_release(void *gpu, double *data) { gpu_free(gpu, data); }
static void device_zero(void *gpu, double *data, size_t count) { gpu_zero(gpu, data, count * sizeof *data); }

static void device_upload(void *gpu, double *destination, const double *source, size_t count) {
  gpu_upload(gpu, destination, source, count * sizeof *source);
}

static void device_download(void *gpu, double *destination, const double *source, size_t count) {
  gpu_download(gpu, destination, source, count);
}

static const char *device_synchronize(void *gpu) {
  gpu_wait(gpu);
  return gpu_get_failure(gpu);
}

static double device_sum_squares(void *device, const double *data, int count) {
  Gpu *gpu = device;
  double sum = NAN;
  BLAS(gpu, cublasDdot, gpu->blas, count, data, 1, data, 1, &sum);
  return sum;
}

// c = alpha a + beta c.
static void combine_matrices(Gpu *gpu, double alpha, DenseMatrix a, double beta, DenseMatrix c) {
  BLAS(gpu, cublasDgeam, gpu->blas, get_operation(a), CUBLAS_OP_N, c.row_count, c.column_count, &alpha, a.data,
       a.stride, &beta, c.data, c.stride, c.data, c.stride);
}

static void device_copy(void *gpu, DenseMatrix a, DenseMatrix c) { combine_matrices(gpu, 1, a, 0, c); }
static void device_axpy(void *gpu, double alpha, DenseMatrix a, DenseMatrix c) {
  combine_matrices(gpu, alpha, a, 1, c);
}

static void device_gemv(void *device, double alpha, DenseMatrix a, const double *x, double *y) {
  Gpu *gpu = device;
  const DenseMatrix stored = get_stored_matrix(a);
  BLAS(gpu, cublasDgemv, gpu->blas, get_operation(a), stored.row_count, stored.column_count, &alpha, a.data, a.stride,
       x, 1, &ONE, y, 1);
}

static void device_gemm(void *device, double alpha, DenseMatrix a, DenseMatrix b, DenseMatrix c) {
  Gpu *gpu = device;
  BLAS(gpu, cublasDgemm, gpu->blas, get_operation(a), get_operation(b), c.row_count, c.column_count, a.column_count,
       &alpha, a.data, a.stride, b.data, b.stride, &ONE, c.data, c.stride);
}

static void device_syrk(void *device, DenseMatrix a, DenseMatrix c) {
  Gpu *gpu = device;
  BLAS(gpu, cublasDsyrk, gpu->blas, CUBLAS_FILL_MODE_LOWER, get_operation(dense_transpose(a)), c.row_count, a.row_count,
       &ONE, a.data, a.stride, &ONE, c.data, c.stride);
}

static bool device_potrf(void *device, DenseMatrix c) {
  Gpu *gpu = device;
  int length = 0, status;
  double status_bits;
  SOLVER(gpu, cusolverDnDpotrf_bufferSize, gpu->solver, CUBLAS_FILL_MODE_LOWER, c.row_count, c.data, c.stride, &length);
  if (!gpu->solver_space || length > gpu->solver_length) {
    gpu_free(gpu, gpu->solver_space);
    gpu->solver_space = gpu_allocate(gpu, (STATUS_LENGTH + (size_t)length) * sizeof(double));
    gpu->solver_length = length;
    gpu_zero(gpu, gpu->solver_space, sizeof status_bits);
  }
  SOLVER(gpu, cusolverDnDpotrf, gpu->solver, CUBLAS_FILL_MODE_LOWER, c.row_count, c.data, c.stride,
         gpu->solver_space + STATUS_LENGTH, gpu->solver_length, (int *)gpu->solver_space);
  gpu_download(gpu, &status_bits, gpu->solver_space, 1);
  memcpy(&status, &status_bits, sizeof status);
  return !gpu->failed && status == 0;
}

static void device_trsv(void *device, DenseMatrix l, bool transposed, double *x) {
  Gpu *gpu = device;
  BLAS(gpu, cublasDtrsv, gpu->blas, CUBLAS_FILL_MODE_LOWER, transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
       CUBLAS_DIAG_NON_UNIT, l.row_count, l.data, l.stride, x, 1);
}

// For a row-major b this solves xᵀ lᵀ = bᵀ.
static void device_trsm(void *device, DenseMatrix l, DenseMatrix b) {
  Gpu *gpu = device;
  const DenseMatrix stored = get_stored_matrix(b);
  BLAS(gpu, cublasDtrsm, gpu->blas, b.is_row_major ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER,
       get_operation(b), CUBLAS_DIAG_NON_UNIT, stored.row_count, stored.column_count, &ONE, l.data, l.stride, b.data,
       b.stride);
}

const DenseOperations *gpu_get_dense_operations(void) {
  static const DenseOperations operations = {.allocate = device_allocate,
                                             .release = device_release,
                                             .zero = device_zero,
                                             .upload = device_upload,
                                             .download = device_download,
                                             .synchronize = device_synchronize,
                                             .sum_squares = device_sum_squares,
                                             .copy = device_copy,
                                             .axpy = device_axpy,
                                             .gemv = device_gemv,
                                             .gemm = device_gemm,
                                             .syrk = device_syrk,
                                             .potrf = device_potrf,
                                             .trsv = device_trsv,
                                             .trsm = device_trsm};
  return &operations;
}
