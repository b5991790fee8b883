#include "cuda/reduction.h"

// A rank whose device has failed does not take part, so the others never use its values.
void rank_reduction_sum(RankReduction *reduction, double *values, size_t count) {
  Gpu *gpu = reduction->gpu;
  const RankGroup ranks = reduction->ranks;
  if (!ranks.sum) return;
  if (ranks.accepts_device_memory) {
    gpu_wait(gpu);
    if (!gpu_get_failure(gpu)) ranks.sum(ranks.data, values, count);
    return;
  }
  if (count > reduction->pinned_length) {
    gpu_free_pinned(gpu, reduction->pinned);
    reduction->pinned = gpu_allocate_pinned(gpu, count * sizeof *values);
    reduction->pinned_length = count;
  }
  if (!gpu_get_failure(gpu)) gpu_download(gpu, reduction->pinned, values, count);
  if (!gpu_get_failure(gpu)) ranks.sum(ranks.data, reduction->pinned, count);
  gpu_upload(gpu, values, reduction->pinned, count * sizeof *values);
}

void rank_reduction_clear(RankReduction *reduction) { gpu_free_pinned(reduction->gpu, reduction->pinned); }
