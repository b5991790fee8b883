#include "cuda/device_network.h"

#include "cuda/memory.h"
#include "network/backend.h"

typedef struct {
  NetworkMirror head;
  DevicePool pool;
  DeviceWeights arrays;
} GpuMirror;

static void download_weights(NetworkMirror *head, Network *network) {
  const GpuMirror *mirror = (GpuMirror *)head;
  gpu_download(mirror->pool.gpu, network->weights, mirror->arrays.weights, network->weight_count);
  if (!network->mean) return;
  gpu_download(mirror->pool.gpu, network->mean, mirror->arrays.mean, network->weight_count);
  gpu_download(mirror->pool.gpu, network->squares, mirror->arrays.squares, network->weight_count);
}

static void destroy_mirror(NetworkMirror *head) {
  pool_destroy(((GpuMirror *)head)->pool);
  g_free(head);
}

static NetworkMirror *create_mirror(Gpu *gpu, int weight_count) {
  const DevicePool pool = pool_create(gpu);
  GpuMirror *mirror = g_new(GpuMirror, 1);
  *mirror = (GpuMirror){.head = {MIRROR_STALE, download_weights, destroy_mirror},
                        .pool = pool,
                        .arrays = {.weights = pool_allocate_doubles(pool, weight_count),
                                   .mean = pool_allocate_doubles(pool, weight_count),
                                   .squares = pool_allocate_doubles(pool, weight_count)}};
  return &mirror->head;
}

static void upload_or_zero(Gpu *gpu, double *destination, const double *source, int count) {
  if (source)
    gpu_upload(gpu, destination, source, count * sizeof *destination);
  else
    gpu_zero(gpu, destination, count * sizeof *destination);
}

const DeviceWeights *device_network_update(Gpu *gpu, const Network *network) {
  if (!network->mirror) ((Network *)network)->mirror = create_mirror(gpu, network->weight_count);
  GpuMirror *mirror = (GpuMirror *)network->mirror;
  if (mirror->head.state == MIRROR_STALE) {
    upload_or_zero(gpu, mirror->arrays.weights, network->weights, network->weight_count);
    upload_or_zero(gpu, mirror->arrays.mean, network->mean, network->weight_count);
    upload_or_zero(gpu, mirror->arrays.squares, network->squares, network->weight_count);
    mirror->arrays.version++;
    mirror->head.state = MIRROR_CURRENT;
  }
  return &mirror->arrays;
}

DescentStep device_network_begin_step(Network *network, Descent descent, double rate) {
  network->mirror->state = MIRROR_NEWER;
  ((GpuMirror *)network->mirror)->arrays.version++;
  return network_begin_step(network, descent, rate);
}
