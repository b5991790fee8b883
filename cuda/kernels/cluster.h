// Thread block clusters (sm_90 and later): CLUSTER_SIZE consecutive blocks that synchronise and write to each other's
// shared memory. The including source defines CLUSTER_SIZE; with 1 these reduce to operations of a block.
#pragma once

#include "cuda/kernels/kernel.h"

#if defined(__CUDACC__) && CLUSTER_SIZE == 1
#define CLUSTER_GPU_KERNEL(name, Args, max_threads, min_blocks, size) \
  BOUNDED_GPU_KERNEL(name, Args, max_threads, min_blocks)
#elif defined(__CUDACC__)
#define CLUSTER_GPU_KERNEL(name, Args, max_threads, min_blocks, size) \
  BOUNDED_GPU_KERNEL(__cluster_dims__(size, 1, 1) name, Args, max_threads, min_blocks)
#endif

#if CLUSTER_SIZE == 1
#define sync_cluster() __syncthreads()
INLINE_FUNCTION void store_to_rank(Real *address, [[maybe_unused]] int rank, Real value) { *address = value; }
#elif !defined(__CUDACC__)
#define sync_cluster() emulated_sync_cluster(__LINE__)
INLINE_FUNCTION void store_to_rank(Real *address, int rank, Real value) {
  emulated_store_to_rank(address, rank, &value, sizeof value);
}
#else
INLINE_FUNCTION void sync_cluster(void) { asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory"); }

// `address` is in this block's shared memory, and stands for the same offset in that of block `rank`.
INLINE_FUNCTION void store_to_rank(Real *address, int rank, Real value) {
  uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(remote)
      : "r"((uint32_t)__cvta_generic_to_shared(address)), "r"(rank));
#if REAL_BITS == 32
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(remote), "f"(value) : "memory");
#else
  asm volatile("st.shared::cluster.f64 [%0], %1;" ::"r"(remote), "d"(value) : "memory");
#endif
}
#endif

INLINE_FUNCTION int get_cluster_rank(void) { return (int)(blockIdx.x % CLUSTER_SIZE); }
INLINE_FUNCTION int get_cluster_index(void) { return (int)(blockIdx.x / CLUSTER_SIZE); }
INLINE_FUNCTION int get_cluster_count(void) { return (int)(gridDim.x / CLUSTER_SIZE); }
