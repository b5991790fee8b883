// A stand-in for NVIDIA's driver, cuBLAS and cuSOLVER that is slow and strict. A test puts it on LD_LIBRARY_PATH.
//
// Work runs only when the host waits for it, and the host cannot reach the device's memory. These are faults, which the
// next call returns as an error: a race between threads or blocks; an access outside an allocation, to one that is
// freed, or to the host's memory; a read of what was never written; and threads that diverge at a barrier or a
// warp-level operation.
//
//   PDEML_EMULATED_GPUS             how many there are, 1 by default
//   PDEML_EMULATED_BUSY_GPU         the index of one that refuses to open
//   PDEML_EMULATED_MEGABYTES        the memory of each
//   PDEML_EMULATED_MAJOR            its compute capability, 9 by default
//   PDEML_EMULATED_MULTIPROCESSORS  their number
//   PDEML_EMULATED_SHARED_BYTES     the shared memory of a block
//   PDEML_EMULATED_SKIPPED_KERNEL   the name of a kernel that reports success, but runs only at its first launch
#pragma once

#include <cuda.h>
#include <glib.h>

#include "language.h"

// Those of an H100, but for the number of multiprocessors.
enum { MAX_CLUSTER_SIZE = 8, MAX_BLOCK_THREADS = 1024, MAX_SHARED_BYTES = 227 << 10, MULTIPROCESSOR_COUNT = 3 };

// driver.c
void report_fault(const char *format, ...) G_GNUC_PRINTF(1, 2);
bool has_fault(void);
// Puts a call with a copy of its arguments on the stream.
bool enqueue(CUstream stream, void (*run)(const void *arguments), const void *arguments, size_t size);
bool drain_queue(void);

// Whether these bytes lie in a loaded module, as those of a DEVICE_CONSTANT do.
bool is_module_data(const void *address);

// memory.c
void *memory_allocate(size_t bytes);
bool memory_free(void *address);
size_t memory_get_used_bytes(void);
void memory_expose(bool to_emulation);
// A launch is any one operation on the stream; a phase lies between two barriers.
void memory_begin_launch(void);
void memory_begin_cluster(unsigned cluster_size, size_t shared_bytes);
void memory_sync_cluster(void);
// Makes `shared_memory` that of block `rank` of the cluster.
void memory_resume_block(unsigned rank);
void memory_begin_phase(void);
void memory_begin_warp(void);
void memory_sync_warp(void);
// False after a fault.
bool memory_read(const void *address, size_t bytes);
bool memory_write(void *address, size_t bytes);

// threads.c
void threads_run(const struct CUfunc_st *kernel, Index grid, unsigned thread_count, size_t shared_bytes,
                 const void *args);
// Whether these bytes are the running thread's own, or its kernel's arguments.
bool thread_owns_range(const void *address, size_t bytes);
const char *thread_get_kernel_name(void);
// Leaves the kernel for good.
void thread_abort(void);
