#include "cuda/rollout_source.h"

#include "expr/codegen.h"

static void append_constant(GString *text, const char *name, int64_t value) {
  g_string_append_printf(text, "#define %s %" G_GINT64_FORMAT "\n", name, value);
}

// A last zero keeps the array from being empty.
static void append_ints(GString *text, const char *name, int count, const int *values) {
  g_string_append_printf(text, "DEVICE_CONSTANT int %s[] = {", name);
  for (int i = 0; i < count; i++) g_string_append_printf(text, "%d, ", values[i]);
  g_string_append(text, "0};\n");
}

static void append_int64s(GString *text, const char *name, int count, const int64_t *values) {
  g_string_append_printf(text, "DEVICE_CONSTANT int64_t %s[] = {", name);
  for (int i = 0; i < count; i++) g_string_append_printf(text, "%" G_GINT64_FORMAT ", ", values[i]);
  g_string_append(text, "};\n");
}

// What kernels/rollout_layout.h needs.
static GString *start_source(const RolloutLayout *layout) {
  const RolloutNetworkLayout *network = &layout->network;
  GString *text = g_string_new(
      "#define HOISTS_THREAD_INDEX\n#include \"cuda/kernels/kernel.h\"\nDEVICE_CONSTANT Layer LAYERS[] = {");
  for (const Layer *layer = network->layers; layer <= network->layers + network->depth; layer++) {
    g_string_append_printf(text, "{%d, %d, %d, %d, %s}, ", layer->fan_in, layer->fan_out, layer->weights, layer->biases,
                           layer->skip ? "true" : "false");
  }
  g_string_append(text, "};\n");
  append_ints(text, "VECTOR_OFFSETS", network->depth + 2, network->vector_offsets);
  append_ints(text, "MATRIX_OFFSETS", 2 * network->depth + 1, network->matrix_offsets);
  append_ints(text, "TAPE_OFFSETS", network->depth + 2, network->tape_offsets);
  append_constant(text, "DEPTH", network->depth);
  append_constant(text, "SUM_COUNT", network->sum_count);
  append_constant(text, "PATH_TILE", layout->kernels[ROLLOUT_SIMULATE].tile);
  append_constant(text, "HAS_PENALTY", layout->has_penalty);
  return text;
}

static void append_network_constants(const RolloutLayout *layout, GString *text) {
  const ValueFunction *phi = layout->options.phi;
  append_constant(text, "ACTIVATION", layout->network.activation);
  append_constant(text, "FEATURE_COUNT", phi->feature_count);
  append_constant(text, "STRIDE", layout->network.stride);
  append_constant(text, "INPUT_STRIDE", layout->network.input_stride);
  append_constant(text, "RECORD_STRIDE", layout->network.record_stride);
  append_ints(text, "RECORD_OFFSETS", layout->network.depth + 1, layout->network.record_offsets);
  append_constant(text, "TIME_INPUT_COUNT", phi->time_input_count);
  append_constant(text, "POINT_SLOT_COUNT", layout->point_slot_count);
  append_constant(text, "HAS_UNIFORM_START", phi->problem->control->uniform_start);
}

static void append_directions(const RolloutLayout *layout, const RolloutKernelLayout *kernel, GString *text) {
  const TraceDirections directions = layout->directions;
  const int entry_count = directions.offsets[kernel->direction_count];
  g_autofree int *indices = g_new(int, entry_count);
  for (int direction = 0; direction < kernel->direction_count; direction++) {
    for (int entry = directions.offsets[direction]; entry < directions.offsets[direction + 1]; entry++)
      indices[entry] = direction * kernel->tile * layout->network.input_stride + directions.input_indices[entry];
  }
  append_ints(text, "ENTRY_INDICES", entry_count, indices);
  append_constant(text, "DIRECTION_COUNT", kernel->direction_count);
  append_constant(text, "NEEDS_ENTRY_ADJOINTS",
                  entry_count > 0 && layout->has_penalty && layout->formulas->has_state_dependent_entries);
}

static void append_workspace_constants(const RolloutLayout *layout, const RolloutKernelLayout *kernel, GString *text) {
  const int array_count = WORKSPACE_MATRICES + 2 * layout->network.depth;
  append_constant(text, "TILE", kernel->tile);
  append_constant(text, "CLUSTER_SIZE", kernel->cluster_size);
  append_constant(text, "THREAD_COUNT", kernel->thread_count);
  append_constant(text, "MIN_RESIDENT_BLOCKS", kernel->min_resident_blocks);
  append_constant(text, "SLOT_COUNT", kernel->schedule.initial_values->len);
  append_constant(text, "SCRATCH_BYTES", (int64_t)kernel->scratch_bytes);
  append_ints(text, "SLOT_OFFSETS", SLOT_GROUP_COUNT + 1, kernel->slot_offsets);
  append_ints(text, "FORMULA_LEVELS", FORMULA_COUNT + 1, kernel->formula_levels);
  append_int64s(text, "WORKSPACE_BYTES", array_count, kernel->workspace_bytes);
  append_int64s(text, "WORKSPACE_OFFSETS", array_count, kernel->workspace_offsets);
}

// Formulas

static CodeArray *name_groups(const BoundFormula *formula, bool of_outputs, GStringChunk *names) {
  const GArray *sizes = batch_function_get_group_sizes(formula->function, of_outputs);
  CodeArray *arrays = g_new(CodeArray, sizes->len);
  for (guint i = 0; i < sizes->len; i++) {
    g_autofree char *name =
        g_strdup_printf("(slots + %d * TILE)", (of_outputs ? formula->output_slots : formula->input_slots)[i]);
    arrays[i] = (CodeArray){g_string_chunk_insert(names, name), "TILE", g_array_index(sizes, int, i)};
  }
  return arrays;
}

static void append_compiled_formula(const BoundFormula *formula, int index, TableLocator tables, GString *text) {
  g_autoptr(GStringChunk) names = g_string_chunk_new(256);
  g_autofree CodeArray *inputs = name_groups(formula, false, names), *outputs = name_groups(formula, true, names);
  g_string_append_printf(text, "if (formula == %d) {\n", index);
  program_emit(batch_function_get_program(formula->function), inputs, outputs, tables, text);
  g_string_append(text, "}\n");
}

static void append_formulas(const RolloutKernelLayout *kernel, TableLocator tables, GString *text) {
  g_autoptr(GPtrArray) scheduled = g_ptr_array_new();
  g_string_append(text, "INLINE_FUNCTION void run_compiled_formula(int formula, double *slots) {\n");
  for (int i = 0; i < FORMULA_COUNT; i++) {
    if (kernel->formula_levels[i] < kernel->formula_levels[i + 1])
      g_ptr_array_add(scheduled, (void *)batch_function_get_program(kernel->formulas[i].function));
    else if (kernel->formulas[i].function)
      append_compiled_formula(&kernel->formulas[i], i, tables, text);
  }
  g_string_append(text, "}\nINLINE_FUNCTION double evaluate_operation(int kind, double a, double b, double c) {\n");
  programs_emit_operations((int)scheduled->len, (const Program *const *)scheduled->pdata, text);
  g_string_append(text, "  return NAN;\n}\n");
}

char *rollout_source_generate_kernel(const RolloutLayout *layout, RolloutKernelKind kind) {
  static const char *const SELECTORS[] = {"SIMULATES_PATHS", "COMPUTES_RESIDUALS", "BACKPROPAGATES_PATHS"};
  const RolloutKernelLayout *kernel = &layout->kernels[kind];
  GString *text = start_source(layout);
  append_constant(text, SELECTORS[kind], 1);
  append_network_constants(layout, text);
  append_directions(layout, kernel, text);
  append_workspace_constants(layout, kernel, text);
  g_string_append(text, "#include \"cuda/kernels/rollout.h\"\n");
  append_formulas(kernel, layout->tables, text);
  return g_string_free(text, FALSE);
}

char *rollout_source_generate_update(const RolloutLayout *layout) {
  GString *text = start_source(layout);
  append_constant(text, "WEIGHT_COUNT", layout->network.weight_count);
  append_constant(text, "NETWORK_WEIGHT_COUNT", layout->network.layer_weight_count);
  append_ints(text, "GRADIENT_TILE_OFFSETS", layout->network.depth + 1, layout->network.gradient_tile_offsets);
  return g_string_free(g_string_append(text, "#include \"cuda/kernels/rollout_update.h\"\n"), FALSE);
}
