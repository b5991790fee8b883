// The device's memory. For every four bytes a cell tells who last wrote them and who has read them since.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "emulation.h"

// Allocations start at a granule and have an empty one between them. No address is used twice.
enum { GRANULE = 256, CELL = 4 };
static const size_t ARENA_BYTES = (size_t)4 << 30;

typedef struct {
  uint32_t epoch;  // 0 for never
  uint32_t thread;
} Stamp;

typedef struct {
  Stamp written, read;
} Cell;

alignas(16) char shared_memory[MAX_SHARED_BYTES];
// The shared memory of the cluster's other blocks, and the cells of all.
static char suspended_memory[MAX_CLUSTER_SIZE][MAX_SHARED_BYTES];
static Cell shared_cells[MAX_CLUSTER_SIZE][MAX_SHARED_BYTES / CELL];
static unsigned running_rank;
static size_t shared_size;

static char *arena;
static Cell *cells;
static uint16_t *lengths;  // [granule] how many of its bytes are allocated
static size_t top, in_use;
// The epoch advances at every synchronisation. The others are the epochs at which the present warp, phase, turn of a
// block, interval between cluster barriers, cluster and launch began.
static uint32_t epoch, warp_epoch, phase_epoch, block_epoch, interval_epoch, cluster_epoch, launch_epoch;

static void *reserve(size_t bytes, int protection) {
  void *address = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  g_assert(address != MAP_FAILED);
  return address;
}

void *memory_allocate(size_t bytes) {
  if (!arena) {
    arena = reserve(ARENA_BYTES, PROT_NONE);
    cells = reserve(ARENA_BYTES / CELL * sizeof *cells, PROT_READ | PROT_WRITE);
    lengths = reserve(ARENA_BYTES / GRANULE * sizeof *lengths, PROT_READ | PROT_WRITE);
  }
  const size_t start = top + GRANULE;
  if (start + bytes + GRANULE > ARENA_BYTES) return nullptr;
  for (top = start; top < start + bytes; top += GRANULE) lengths[top / GRANULE] = MIN(GRANULE, start + bytes - top);
  in_use += bytes;
  return arena + start;
}

bool memory_free(void *address) {
  const size_t start = (uintptr_t)address - (uintptr_t)arena;
  if (start >= top || start % GRANULE || !lengths[start / GRANULE] || lengths[start / GRANULE - 1]) return false;
  for (uint16_t *length = lengths + start / GRANULE; *length; *length++ = 0) in_use -= *length;
  return true;
}

size_t memory_get_used_bytes(void) { return in_use; }

void memory_expose(bool to_emulation) {
  if (arena) g_assert(mprotect(arena, top, to_emulation ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
}

void memory_sync_warp(void) { epoch++; }
void memory_begin_warp(void) { warp_epoch = ++epoch; }
void memory_begin_phase(void) { phase_epoch = warp_epoch = ++epoch; }

void memory_sync_cluster(void) { interval_epoch = ++epoch; }

void memory_resume_block(unsigned rank) {
  block_epoch = ++epoch;
  if (rank == running_rank) return;
  memcpy(suspended_memory[running_rank], shared_memory, shared_size);
  memcpy(shared_memory, suspended_memory[rank], shared_size);
  running_rank = rank;
}

void memory_begin_cluster(unsigned cluster_size, size_t shared_bytes) {
  cluster_epoch = ++epoch, shared_size = shared_bytes;
  for (unsigned rank = 0; rank < cluster_size; rank++)
    memset(shared_cells[rank], 0, (shared_bytes + CELL - 1) / CELL * sizeof(Cell));
}

void memory_begin_launch(void) {
  launch_epoch = cluster_epoch = interval_epoch = block_epoch = phase_epoch = warp_epoch = ++epoch;
  emulated_position = (Position){};
}

// Nothing orders the clusters of a launch, their blocks between two cluster barriers, the warps of a phase, or the
// lanes of a warp between two calls of __syncwarp.
static inline bool is_unordered(Stamp earlier) {
  if (earlier.epoch == epoch) return earlier.thread != threadIdx.x;
  if (earlier.epoch >= phase_epoch) return earlier.epoch < warp_epoch;
  if (earlier.epoch >= interval_epoch) return earlier.epoch < block_epoch;
  return earlier.epoch >= launch_epoch && earlier.epoch < cluster_epoch;
}

static inline const char *touch_cell(Cell *cell, bool writes) {
  if (is_unordered(cell->written) || (writes && is_unordered(cell->read))) return "a race";
  if (!writes && cell->written.epoch == 0) return "a read of memory that was never written";
  if (writes)
    cell->written = (Stamp){epoch, threadIdx.x};
  else if (!is_unordered(cell->read))
    cell->read = (Stamp){epoch, threadIdx.x};
  return nullptr;
}

// nullptr, or the error.
static inline const char *touch(const void *address, size_t bytes, bool writes) {
  const size_t start = (uintptr_t)address - (uintptr_t)arena, within = (uintptr_t)address - (uintptr_t)shared_memory;
  const bool is_shared = within < sizeof shared_memory;
  if (is_shared && within + bytes > shared_size) return "an access beyond the block's shared memory";
  if (!is_shared && start >= ARENA_BYTES)
    return thread_owns_range(address, bytes) || (!writes && is_module_data(address)) ? nullptr
                                                                                     : "an access to the host's memory";
  for (size_t at = is_shared ? within : start, end = at + bytes; at < end; at += CELL - at % CELL) {
    if (!is_shared && at % GRANULE >= lengths[at / GRANULE]) return "an access outside any allocation";
    const char *error = touch_cell((is_shared ? shared_cells[running_rank] : cells) + at / CELL, writes);
    if (error) return error;
  }
  return nullptr;
}

static bool touch_from_library(const void *address, size_t bytes, bool writes) {
  const char *error = touch(address, bytes, writes);
  if (error) report_fault("%s in a copy or a library", error);
  return !error;
}

bool memory_read(const void *address, size_t bytes) { return touch_from_library(address, bytes, false); }
bool memory_write(void *address, size_t bytes) { return touch_from_library(address, bytes, true); }

static inline void touch_from_kernel(const void *address, size_t bytes, size_t alignment, bool writes) {
  if ((uintptr_t)address - (uintptr_t)&emulated_position < sizeof emulated_position) return;
  const char *error = (uintptr_t)address % alignment ? "a misaligned access" : touch(address, bytes, writes);
  if (!error) return;
  report_fault("%s in %s, by thread %u of block (%u, %u)", error, thread_get_kernel_name(), threadIdx.x, blockIdx.x,
               blockIdx.y);
  thread_abort();
}

void emulated_store_to_rank(void *address, int rank, const void *value, size_t bytes) {
  const size_t offset = (uintptr_t)address - (uintptr_t)shared_memory;
  const unsigned local_rank = running_rank;
  if (offset >= shared_size) {
    report_fault("a store to another block is outside shared memory in %s", thread_get_kernel_name());
    thread_abort();
  }
  running_rank = rank;
  touch_from_kernel(address, bytes, bytes, true);
  running_rank = local_rank;
  memcpy((unsigned)rank == local_rank ? address : suspended_memory[rank] + offset, value, bytes);
}

// What the compiler calls under -fsanitize=thread.
#define HOOKS(bytes, alignment)                                                                     \
  void __tsan_read##bytes(void *address) { touch_from_kernel(address, bytes, alignment, false); }   \
  void __tsan_write##bytes(void *address) { touch_from_kernel(address, bytes, alignment, true); }   \
  void __tsan_unaligned_read##bytes(void *address) { touch_from_kernel(address, bytes, 1, false); } \
  void __tsan_unaligned_write##bytes(void *address) { touch_from_kernel(address, bytes, 1, true); }
HOOKS(1, 1)
HOOKS(2, 2)
HOOKS(4, 4)
HOOKS(8, 8)
HOOKS(16, 4)
void __tsan_read_range(void *address, size_t bytes) { touch_from_kernel(address, bytes, 1, false); }
void __tsan_write_range(void *address, size_t bytes) { touch_from_kernel(address, bytes, 1, true); }
void __tsan_func_entry([[maybe_unused]] void *caller) {}
void __tsan_func_exit(void) {}
void __tsan_init(void) {}
