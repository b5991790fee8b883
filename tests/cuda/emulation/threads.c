// The threads of a block as coroutines. The warps take turns to run to the next __syncthreads, and within a warp the
// lanes take turns to run to the next warp-level operation, which the scheduler then performs for all of them. The
// blocks of a cluster take turns to run to the next cluster barrier.
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include "emulation.h"

enum { STACK_BYTES = (1 << 20) + 320 };  // the excess spreads the stacks over the sets of the cache
enum { LANE_COUNT = 32 };

typedef enum { STOP_FINISHED, STOP_FAULT, STOP_CLUSTER, STOP_BLOCK, STOP_WARP, STOP_SHUFFLE, STOP_PRODUCT } StopKind;

// The compiler's own jumps, unlike swapcontext, make no system call.
typedef void *JumpBuffer[5];

typedef struct {
  char *stack;
  bool has_started;
  JumpBuffer resume;
  StopKind stop;
  int line, source_lane;
  double left[4], right[2], sums[4];  // operands and results of a warp-level operation
} Coroutine;

Position emulated_position;
static Coroutine cluster_threads[MAX_CLUSTER_SIZE * MAX_BLOCK_THREADS];
static Coroutine *threads, *running;  // the former are those of the running block
static JumpBuffer scheduler;
static const struct CUfunc_st *kernel;
static const void *arguments;

[[gnu::noipa]] static void jump_to(void **target) { __builtin_longjmp(target, 1); }

[[gnu::noipa]] static void suspend_thread(StopKind stop, int line) {
  running->stop = stop, running->line = line;
  if (__builtin_setjmp(running->resume) == 0) jump_to(scheduler);
}

void emulated_sync_cluster(int line) { suspend_thread(STOP_CLUSTER, line); }
void emulated_sync_block(int line) { suspend_thread(STOP_BLOCK, line); }
void emulated_sync_warp(int line) { suspend_thread(STOP_WARP, line); }
void thread_abort(void) { suspend_thread(STOP_FAULT, 0); }

double emulated_shuffle(double value, int source_lane, int line) {
  running->left[0] = value, running->source_lane = source_lane & (LANE_COUNT - 1);
  suspend_thread(STOP_SHUFFLE, line);
  return running->sums[0];
}

void multiply_tile_fp64(double *sums, const double *left, const double *right) {
  memcpy(running->left, left, sizeof running->left);
  memcpy(running->right, right, sizeof running->right);
  memcpy(running->sums, sums, sizeof running->sums);
  suspend_thread(STOP_PRODUCT, 0);
  memcpy(sums, running->sums, sizeof running->sums);
}

static double truncate_to_tf32(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  bits &= 0xffffe000U;
  memcpy(&x, &bits, sizeof x);
  return x;
}

void multiply_tile_tf32(float *sums, const float *left, const float *right) {
  for (int i = 0; i < 4; i++) running->left[i] = truncate_to_tf32(left[i]), running->sums[i] = sums[i];
  for (int i = 0; i < 2; i++) running->right[i] = truncate_to_tf32(right[i]);
  suspend_thread(STOP_PRODUCT, 0);
  for (int i = 0; i < 4; i++) sums[i] = (float)running->sums[i];
}

// The fragment layout is that of mma.m16n8k8 in the PTX manual.
static void multiply_fragments(Coroutine *lanes) {
  for (int row = 0; row < 16; row++) {
    for (int column = 0; column < 8; column++) {
      double *sum = &lanes[row % 8 * 4 + column / 2].sums[row / 8 * 2 + column % 2];
      for (int k = 0; k < 8; k++)
        *sum += lanes[row % 8 * 4 + k % 4].left[k / 4 * 2 + row / 8] * lanes[column * 4 + k % 4].right[k / 4];
    }
  }
}

static void run_launches(void) {
  for (;;) {
    kernel->run(arguments);
    suspend_thread(STOP_FINISHED, 0);
  }
}

[[gnu::noipa]] static void start_thread(void) {
  static ucontext_t context;
  if (!running->stack) running->stack = g_malloc(STACK_BYTES);
  running->has_started = true;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = running->stack, .ss_size = STACK_BYTES};
  makecontext(&context, run_launches, 0);
  setcontext(&context);
}

[[gnu::noipa]] static void resume_thread(void) {
  if (__builtin_setjmp(scheduler)) return;
  if (running->has_started) jump_to(running->resume);
  start_thread();
}

static void check_convergence(const Coroutine *thread, const Coroutine *first) {
  if (thread->stop != first->stop || thread->line != first->line)
    report_fault("threads diverge at a barrier or a warp-level operation in %s", kernel->name);
}

// Runs one warp to its next __syncthreads or to its end.
static void run_warp(unsigned first_thread) {
  Coroutine *lanes = threads + first_thread;
  memory_begin_warp();
  do {
    for (int lane = 0; lane < LANE_COUNT && !has_fault(); lane++) {
      threadIdx.x = first_thread + lane, running = lanes + lane;
      resume_thread();
      check_convergence(running, lanes);
    }
    if (lanes->stop == STOP_WARP) memory_sync_warp();
    if (lanes->stop == STOP_PRODUCT) multiply_fragments(lanes);
    for (int lane = 0; lanes->stop == STOP_SHUFFLE && lane < LANE_COUNT; lane++)
      lanes[lane].sums[0] = lanes[lanes[lane].source_lane].left[0];
  } while (!has_fault() && lanes->stop > STOP_BLOCK);
  check_convergence(lanes, threads);
}

// Runs one block to its next cluster barrier or to its end.
static void run_block(unsigned rank) {
  threads = cluster_threads + (size_t)rank * MAX_BLOCK_THREADS;
  memory_resume_block(rank);
  do {
    memory_begin_phase();
    for (unsigned first = 0; first < blockDim.x && !has_fault(); first += LANE_COUNT) run_warp(first);
  } while (!has_fault() && threads->stop == STOP_BLOCK);
  running = nullptr;
  check_convergence(threads, cluster_threads);
}

static void run_cluster(unsigned first_block, size_t shared_bytes) {
  memory_begin_cluster(kernel->cluster_size, shared_bytes);
  do {
    memory_sync_cluster();
    for (unsigned rank = 0; rank < kernel->cluster_size && !has_fault(); rank++) {
      blockIdx.x = first_block + rank;
      run_block(rank);
    }
  } while (!has_fault() && threads->stop == STOP_CLUSTER);
  for (size_t i = 0; has_fault() && i < G_N_ELEMENTS(cluster_threads); i++) cluster_threads[i].has_started = false;
}

void threads_run(const struct CUfunc_st *function, Index grid, unsigned thread_count, size_t shared_bytes,
                 const void *args) {
  kernel = function, arguments = args, gridDim = grid, blockDim = (Index){thread_count, 1};
  for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
    for (unsigned first = 0; first < grid.x && !has_fault(); first += kernel->cluster_size)
      run_cluster(first, shared_bytes);
  }
}

static bool contains_range(const void *start, size_t length, const void *address, size_t bytes) {
  return bytes <= length && (uintptr_t)address - (uintptr_t)start <= length - bytes;
}

bool thread_owns_range(const void *address, size_t bytes) {
  return running && (contains_range(running->stack, STACK_BYTES, address, bytes) ||
                     contains_range(arguments, kernel->args_size, address, bytes));
}

const char *thread_get_kernel_name(void) { return kernel->name; }
