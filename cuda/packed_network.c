#include "cuda/packed_network.h"

#include "cuda/device_network.h"
#include "network/backend.h"

NetworkLayout network_get_layout(const Network *network) {
  const NetworkShape *shape = &network->shape;
  int width = shape->output_count;
  for (int layer = 0; layer < shape->depth; layer++) width = MAX(width, shape->widths[layer]);
  return (NetworkLayout){shape->input_count, shape->depth, count_chunks(width, TILE_NEURONS),
                         count_chunks(shape->output_count, TILE_NEURONS)};
}

// The kernel reads one tile past the end of a matrix.
int layout_count_packed_weights(NetworkLayout layout) {
  return layout_get_weight_offset(layout, layout.depth + 1) + WEIGHT_TILE_LENGTH;
}

// `input` is the layer's fan-in for a bias.
static void index_weight(NetworkLayout layout, int layer_index, Layer layer, int neuron, int input,
                         WeightIndices *indices) {
  const bool is_bias = input == layer.fan_in;
  const int weight = is_bias ? layer.biases + neuron : layer.weights + neuron * layer.fan_in + input;
  const int width = layout_get_width(layout), gradient_offset = layout_get_gradient_offset(layout, layer_index);
  if (layer_index == 0) {
    const int index = input * width + neuron;
    indices[index] = (WeightIndices){weight, index, index};
  } else if (is_bias) {
    const int index = layout_get_weight_offset(layout, layer_index) + neuron;
    indices[gradient_offset + neuron] = (WeightIndices){weight, index, index};
  } else {
    indices[gradient_offset + width + layout_get_gradient_index(layout, neuron, input)] = (WeightIndices){
        weight, layout_get_matrix_offset(layout, layer_index, false) + layout_get_matrix_index(layout, neuron, input),
        layout_get_matrix_offset(layout, layer_index, true) + layout_get_matrix_index(layout, input, neuron)};
  }
}

static GpuKernel get_update_kernel(Gpu *gpu) {
  return gpu_get_kernel(gpu, "#include \"cuda/kernels/update.h\"", "update_weights");
}

PackedNetwork packed_network_create(DevicePool pool, Network *network, Working *weights) {
  const NetworkLayout layout = network_get_layout(network);
  const int entry_count = layout_get_gradient_length(layout);
  g_autofree WeightIndices *indices = g_new(WeightIndices, entry_count);
  for (int i = 0; i < entry_count; i++) indices[i] = (WeightIndices){.weight = -1};
  for (int l = 0; l <= layout.depth; l++) {
    const Layer layer = network->layers[l];
    for (int neuron = 0; neuron < layer.fan_out; neuron++)
      for (int input = 0; input <= layer.fan_in; input++) index_weight(layout, l, layer, neuron, input, indices);
  }
  return (PackedNetwork){.gpu = pool.gpu,
                         .update = get_update_kernel(pool.gpu),
                         .network = network,
                         .entry_count = entry_count,
                         .indices = pool_copy(pool, indices, entry_count * sizeof *indices),
                         .weights = weights};
}

int packed_network_count_norms(const PackedNetwork *packed) {
  return count_chunks(packed->entry_count, UPDATE_ENTRIES);
}

static void launch_update(Gpu *gpu, GpuKernel kernel, const UpdateArgs *args) {
  const GpuGrid grid = {count_chunks(args->entry_count, UPDATE_ENTRIES) + (args->partial_sums != nullptr), 1,
                        UPDATE_THREADS, 3 * UPDATE_THREADS * sizeof(double)};
  gpu_launch(gpu, kernel, grid, args);
}

void packed_network_update(PackedNetwork *packed, UpdateArgs args, const StepRequest *step) {
  const DeviceWeights *device = device_network_update(packed->gpu, packed->network);
  args.indices = packed->indices, args.entry_count = packed->entry_count;
  args.weights = device->weights, args.packed = packed->weights;
  if (step) {
    args.mean = device->mean, args.squares = device->squares;
    args.step = device_network_begin_step(packed->network, step->descent, step->rate);
  }
  launch_update(packed->gpu, packed->update, &args);
  packed->version = device->version;
}

void packed_network_refresh(PackedNetwork *packed) {
  if (device_network_update(packed->gpu, packed->network)->version != packed->version)
    packed_network_update(packed, (UpdateArgs){}, nullptr);
}

void gpu_reduce_sums(Gpu *gpu, UpdateArgs args) { launch_update(gpu, get_update_kernel(gpu), &args); }
