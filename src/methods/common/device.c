#include "methods/common/device.h"

#include "cuda/collocation.h"
#include "cuda/rollout.h"
#include "methods/common/network_options.h"
#include "network/cpu/residual_batch.h"
#include "parallel/broadcast.h"

enum { DEVICE_CPU, DEVICE_AUTO, DEVICE_CUDA };

// The relative differences that the parity check allows.
constexpr double SINGLE_TOLERANCE = 2e-3;
constexpr double TF32_TOLERANCE = 5e-2;

static PetscErrorCode read_settings(Options *options, int *device, GpuSettings *settings) {
  double megabytes = 0;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(options, "-device", "Where networks run", CHOICES("cpu", "auto", "cuda"), device));
  PetscCall(options_get_bool(options, "-device_tf32", "Round the factors of a GPU's matrix products to TF32",
                             &settings->tf32));
  PetscCall(options_get_real(options, "-device_memory", "Maximum megabytes of GPU workspace for one batch", 1e-3, 1e6,
                             &megabytes));
  PetscCall(options_get_bool(options, "-device_aware_mpi",
                             "Give MPI pointers to GPU memory, instead of copies on the host",
                             &settings->is_addressable_by_mpi));
  settings->batch_bytes = (size_t)(1e6 * megabytes);
  for (const char *const *name = CHOICES("-device_tf32", "-device_memory", "-device_aware_mpi"); *name; name++) {
    if (*device == DEVICE_CPU && options_is_set(options, *name))
      PetscCall(options_raise_error(options, *name, "this needs -device cuda or auto"));
  }
  if (settings->tf32 && settings->precision != PRECISION_SINGLE)
    PetscCall(options_raise_error(options, "-device_tf32", "this needs -precision single"));
  PetscFunctionReturn(0);
}

// A scheduler may show each rank only its own GPU, so the devices' UUIDs tell which ranks share one.
static PetscErrorCode divide_memory(MPI_Comm host, Gpu *gpu) {
  const GpuIdentity *identity = gpu_get_identity(gpu);
  const int size = comm_get_size(host);
  g_autofree GpuIdentity *identities = g_new(GpuIdentity, size);
  int rank_count = 0;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Allgather(identity, sizeof *identity, MPI_BYTE, identities, sizeof *identity, MPI_BYTE, host));
  for (int i = 0; i < size; i++) rank_count += memcmp(identities[i].uuid, identity->uuid, sizeof identity->uuid) == 0;
  gpu_set_rank_count(gpu, rank_count);
  PetscFunctionReturn(0);
}

// Either every rank gets a GPU, or none does and all receive the error of the first that failed.
static PetscErrorCode open_collectively(MPI_Comm comm, GpuSettings settings, Gpu **gpu, Error *error) {
  MPI_Comm host;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
  settings.local_rank = comm_get_rank(host);
  *gpu = gpu_open(settings, error);
  bool failed = !*gpu;
  PetscCall(broadcast_from_first_rank(comm, &failed, error, sizeof *error));
  if (failed)
    g_clear_pointer(gpu, device_close);
  else
    PetscCall(divide_memory(host, *gpu));
  PetscCallMPI(MPI_Comm_free(&host));
  PetscFunctionReturn(0);
}

PetscErrorCode device_open(const SolveContext *context, Precision precision, Gpu **gpu) {
  GpuSettings settings = {.precision = precision};
  int device = DEVICE_CPU;
  Error error = {""};
  PetscFunctionBeginUser;
  *gpu = nullptr;
  PetscCall(read_settings(context->options, &device, &settings));
  if (device == DEVICE_CPU) PetscFunctionReturn(0);
  PetscCall(open_collectively(context->comm, settings, gpu, &error));
  if (!*gpu && device == DEVICE_CUDA) PetscCall(options_raise_error(context->options, "-device", "%s", error.message));
  if (!context->quiet)
    PetscCall(PetscPrintf(context->comm, "device     %s: %s\n", device_get_name(*gpu),
                          *gpu ? gpu_get_identity(*gpu)->name : error.message));
  PetscFunctionReturn(0);
}

void device_close(Gpu *gpu) {
  if (gpu) gpu_release(gpu);
}

const char *device_get_name(const Gpu *gpu) { return gpu ? "cuda" : "cpu"; }

PetscErrorCode device_check_failure(const Gpu *gpu) {
  PetscCheck(!gpu || !gpu_get_failure(gpu), PETSC_COMM_SELF, PETSC_ERR_LIB, "%s: %s", gpu_get_identity(gpu)->name,
             gpu_get_failure(gpu));
  return 0;
}

// Back ends

ResidualBatch *device_create_residual_batch(Gpu *gpu, ResidualBatchSpec spec) {
  return gpu && spec.group_count > 0 ? gpu_residual_batch_create(gpu, spec) : cpu_residual_batch_create(spec);
}

DenseAlgebra device_get_dense_algebra(Gpu *gpu) {
  return gpu ? (DenseAlgebra){gpu_get_dense_operations(), gpu, gpu_get_settings(gpu).is_addressable_by_mpi}
             : HOST_ALGEBRA;
}

double device_get_memory_bytes(const Gpu *gpu) { return gpu ? (double)gpu_get_memory_bytes(gpu) : INFINITY; }

int device_count_default_paths(Gpu *gpu, const RolloutBackendOptions *options, int rank_count) {
  return gpu ? gpu_rollout_count_default_paths(gpu, options, rank_count) : CPU_DEFAULT_PATH_COUNT;
}

RolloutBackend *device_create_rollout_backend(Gpu *gpu, const RolloutBackendOptions *options) {
  return gpu ? gpu_rollout_create(gpu, options) : cpu_rollout_create(options);
}

// The ranks

static void sum_over_ranks(void *comm, double *values, size_t count) {
  PetscCallAbort(*(MPI_Comm *)comm,
                 MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE, MPI_SUM, *(MPI_Comm *)comm));
}

static double read_root_clock(void *comm) { return is_root(*(MPI_Comm *)comm) ? MPI_Wtime() : 0; }

RankGroup device_get_rank_group(const Gpu *gpu, const MPI_Comm *comm) {
  return (RankGroup){.data = (void *)comm,
                     .sum = comm_get_size(*comm) > 1 ? sum_over_ranks : nullptr,
                     .read_clock = read_root_clock,
                     .accepts_device_memory = gpu && gpu_get_settings(gpu).is_addressable_by_mpi};
}

// The parity check

// The larger of the relative differences in the loss and in the gradient. NaN if neither device has a finite result.
static double compute_discrepancy(int count, const double *expected, const double *actual) {
  double norm = 0, actual_norm = 0, difference = 0;
  for (int i = 1; i <= count; i++)
    norm = hypot(norm, expected[i]), actual_norm = hypot(actual_norm, actual[i]),
    difference = hypot(difference, actual[i] - expected[i]);
  if (!isfinite(expected[0] + norm)) return isfinite(actual[0] + actual_norm) ? INFINITY : NAN;
  if (!isfinite(actual[0] + actual_norm)) return INFINITY;
  return fmax(fabs(actual[0] - expected[0]) / (fabs(expected[0]) + DBL_MIN), difference / (norm + DBL_MIN));
}

// The weights are perturbed, since an output layer of zeros would hide all others. Rounding may put one point
// on the other side of a discontinuity, which a second batch will not repeat, whereas a fault shows in every batch.
PetscErrorCode device_check_parity(MPI_Comm comm, const Gpu *gpu, ParityCheck check) {
  static const double PERTURBATIONS[] = {0.03, 0.01, 0.001};
  const GpuSettings settings = gpu_get_settings(gpu);
  const double tolerance = settings.tf32                            ? TF32_TOLERANCE
                           : settings.precision == PRECISION_SINGLE ? SINGLE_TOLERANCE
                                                                    : check.double_tolerance;
  const int count = check.weight_count;
  g_autofree double *weights = g_new(double, count), *expected = g_new(double, count + 1),
                    *actual = g_new(double, count + 1);
  double min_discrepancy = NAN;
  PetscFunctionBeginUser;
  for (int batch = 0; batch < (int)G_N_ELEMENTS(PERTURBATIONS) && !(min_discrepancy <= tolerance); batch++) {
    for (int i = 0; i < count; i++)
      weights[i] = check.weights[i] + PERTURBATIONS[batch] * random_normal((RandomStream){.step = batch}, i);
    PetscCall(check.evaluate(check.data, false, weights, batch, expected));
    PetscCall(check.evaluate(check.data, true, weights, batch, actual));
    PetscCall(device_check_failure(gpu));
    min_discrepancy = fmin(min_discrepancy, compute_discrepancy(count, expected, actual));
  }
  PetscCheck(!(min_discrepancy > tolerance), comm, PETSC_ERR_LIB,
             "%s: the loss or its gradient differs from the CPU's by %.1e, where %.0e is allowed; use -device cpu",
             gpu_get_identity(gpu)->name, min_discrepancy, tolerance);
  PetscFunctionReturn(0);
}
