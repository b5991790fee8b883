// The emulation finds each kind of fault that it promises to, and the back end reports it.
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/fixture.h"
#include "cuda/memory.h"
#include "cuda/reduction.h"

typedef struct {
  const char *name;
  int blocks;
  const char *expected_error;  // nullptr for none
} Case;

typedef struct {
  const double *values;
  double *sums;
} TestArgs;

static const char SOURCE[] =
    "#define CLUSTER_SIZE 2\n"
    "#include \"cuda/kernels/cluster.h\"\n"
    "typedef struct { const double *values; double *sums; } TestArgs;\n"
    "#define PAIRED(name) CLUSTER_GPU_KERNEL(name, TestArgs, BLOCK_THREADS, 1, 2)\n"
    "#define SEND store_to_rank(S + T, 1 - get_cluster_rank(), T)\n"
    "#define V args.sums\n"
    "#define S ((double *)shared_memory)\n"
    "#define T threadIdx.x\n"
    "GPU_KERNEL(sound, TestArgs) { V[T] = T; __syncthreads(); S[T] = V[255 - T]; }\n"
    "GPU_KERNEL(reads_early, TestArgs) { V[T] = T; S[T] = V[T / 2]; }\n"
    "GPU_KERNEL(writes_early, TestArgs) { V[T] = T; __syncthreads(); V[T] = V[(T + 1) % 256]; }\n"
    "GPU_KERNEL(shares_early, TestArgs) { S[T / 2] = T; }\n"
    "GPU_KERNEL(overruns, TestArgs) { V[T + 1] = T; }\n"
    "GPU_KERNEL(reads_nothing, TestArgs) { V[T]++; }\n"
    "GPU_KERNEL(reads_host, TestArgs) { V[T] = *args.values; }\n"
    "GPU_KERNEL(syncs_warp, TestArgs) { S[T] = T; __syncwarp(); V[T] = S[T ^ 1]; }\n"
    "GPU_KERNEL(crosses_warps, TestArgs) { S[T] = T; __syncwarp(); V[T] = S[T % 32]; }\n"
    "GPU_KERNEL(shuffles_alone, TestArgs) { if (T % 2) V[T] = warp_sum(1); }\n"
    "GPU_KERNEL(overruns_shared, TestArgs) { S[T + 1] = T; }\n"
    "PAIRED(syncs_cluster) { SEND; sync_cluster(); S[T]++; }\n"
    "PAIRED(crosses_blocks) { S[T] = T; __syncthreads(); SEND; }\n"
    "GPU_KERNEL(parts, TestArgs) { if (T < 7) __syncthreads(); }\n";

static const Case CASES[] = {{"sound", 1, nullptr},
                             {"sound", 2, "a race"},
                             {"reads_early", 1, "a race"},
                             {"writes_early", 1, "a race"},
                             {"shares_early", 1, "a race"},
                             {"overruns", 1, "outside any allocation"},
                             {"reads_nothing", 1, "never written"},
                             {"reads_host", 1, "the host's memory"},
                             {"parts", 1, "diverge at a barrier"},
                             {"syncs_warp", 1, nullptr},
                             {"crosses_warps", 1, "a race"},
                             {"shuffles_alone", 1, "diverge"},
                             {"overruns_shared", 1, "beyond the block's shared memory"},
                             {"syncs_cluster", 2, nullptr},
                             {"crosses_blocks", 2, "a race"},
                             {"missing", 1, "no kernel"}};

static void assert_gpu_error(const Gpu *gpu, const char *expected_error) {
  const char *failure = gpu_get_failure(gpu);
  if (expected_error ? !failure || !strstr(failure, expected_error) : failure != nullptr)
    fail_msg("expected %s, not %s", expected_error ? expected_error : "success", failure ? failure : "success");
}

static void faulty_kernels_are_caught([[maybe_unused]] void **state) {
  for (const Case *example = CASES; example < CASES + G_N_ELEMENTS(CASES); example++) {
    Gpu *gpu = open_gpu((GpuSettings){.precision = PRECISION_DOUBLE});
    double *values = gpu_allocate(gpu, BLOCK_THREADS * sizeof *values);
    gpu_launch(gpu, gpu_get_kernel(gpu, SOURCE, example->name),
               (GpuGrid){example->blocks, 1, BLOCK_THREADS, BLOCK_THREADS * sizeof(double)},
               &(TestArgs){&(double){1}, values});
    gpu_free(gpu, values);
    assert_gpu_error(gpu, example->expected_error);
    gpu_release(gpu);
  }
}

static void the_host_cannot_read_the_device([[maybe_unused]] void **state) {
  Gpu *gpu = open_gpu((GpuSettings){0});
  double *value = gpu_allocate(gpu, sizeof *value);
  int status;
  gpu_zero(gpu, value, sizeof *value);
  gpu_wait(gpu);
  const pid_t child = fork();
  if (child == 0) {
    signal(SIGSEGV, SIG_DFL);
    _exit(*(volatile double *)value != 0);
  }
  waitpid(child, &status, 0);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
  gpu_free(gpu, value);
  gpu_release(gpu);
}

// Stands for an MPI that takes the device's memory, with a second rank that has the same numbers.
static void add_on_device(void *gpu, double *values, size_t count) {
  g_autofree double *copy = g_new(double, count);
  gpu_download(gpu, copy, values, count);
  for (size_t i = 0; i < count; i++) copy[i] *= 2;
  gpu_upload(gpu, values, copy, count * sizeof *copy);
}

static void sums_can_be_reduced_on_the_device([[maybe_unused]] void **state) {
  Gpu *gpu = open_gpu((GpuSettings){0});
  const DevicePool pool = pool_create(gpu);
  RankReduction reduction = {.gpu = gpu, .ranks = {.data = gpu, .sum = add_on_device, .accepts_device_memory = true}};
  double values[] = {3, 4}, *device_values = pool_copy(pool, values, sizeof values);
  rank_reduction_sum(&reduction, device_values, 2);
  gpu_download(gpu, values, device_values, 2);
  assert_gpu_error(gpu, nullptr);
  assert_true(values[0] == 6 && values[1] == 8);
  rank_reduction_clear(&reduction);
  pool_destroy(pool);
  gpu_release(gpu);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(faulty_kernels_are_caught),
                                     cmocka_unit_test(the_host_cannot_read_the_device),
                                     cmocka_unit_test(sums_can_be_reduced_on_the_device)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
