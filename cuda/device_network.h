// A network's weights and Adam's moments on the device. They cross to the host only when something there reads them.
#pragma once

#include "cuda/kernels/kernel_args.h"
#include "cuda/runtime.h"

typedef struct {
  double *weights, *mean, *squares;  // on the device
  uint64_t version;                  // changes whenever they do, and is never 0
} DeviceWeights;

// Creates the device's copy if there is none, and brings it up to date. It lasts as long as the network, at one
// address.
const DeviceWeights *device_network_update(Gpu *gpu, const Network *network);
// Follows that. Counts an optimiser step, which the caller then launches on the copy.
DescentStep device_network_begin_step(Network *network, Descent descent, double rate);
