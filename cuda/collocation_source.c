#include "cuda/collocation_source.h"

#include "cuda/packed_network.h"
#include "expr/codegen.h"
#include "network/backend.h"

// A product's loop is unrolled 4 times in single precision and twice in double. More would spill registers.
constexpr int UNROLLED_BYTES = 16;
// The saved jets of networks up to this width stay in the L2 cache, and need no prefetch.
constexpr int MAX_CACHED_TILES = 8;
// The accumulator fragments of a warp in the weight gradient.
constexpr int GRADIENT_FRAGMENTS = 8;

typedef struct {
  Gpu *gpu;
  ResidualBatchSpec spec;
  const CollocationTiling *tiling;
  GString *text;
  GPtrArray *shapes;   // the distinct definitions of a PropagationShape, as text
  GArray *is_trained;  // of bool, for each of those
} SourceWriter;

static void append_constants(const SourceWriter *writer) {
  const CollocationTiling *tiling = writer->tiling;
  const ResidualProgram *first = writer->spec.groups[0].program;
  const bool is_narrow = tiling->column_warps * tiling->warp_tiles <= MAX_CACHED_TILES && tiling->is_in_registers;
  const char *loop = tiling->is_in_registers ? "UNROLLED" : "";
  g_string_append_printf(writer->text, "#define IN_REGISTERS %d\n#define JET_LOOP %s\n", tiling->is_in_registers, loop);
  const struct {
    const char *name;
    size_t value;
  } constants[] = {{"WARP_TILES", tiling->warp_tiles},
                   {"ROW_BLOCKS", tiling->row_blocks},
                   {"COLUMN_WARPS", tiling->column_warps},
                   {"SLICE_COUNT", tiling->slice_count},
                   {"SLOT_COUNT", tiling->slot_count},
                   {"WORKSPACE_BYTES", tiling_get_workspace_bytes(tiling)},
                   {"MAX_CHANNELS", tiling->max_channels},
                   {"MAX_SUBTILES", tiling->max_subtiles},
                   {"PREFETCHES", !is_narrow},
                   {"DEPTH_UNROLL", UNROLLED_BYTES / tiling->real_bytes},
                   {"GRADIENT_FRAGMENTS", GRADIENT_FRAGMENTS},
                   {"GROUP_COUNT", writer->spec.group_count},
                   {"UNKNOWN_COUNT", first->trained_unknown_count},
                   {"IS_TRAINED", writer->spec.network_count > 0},
                   {"GRADIENT_LENGTH", tiling->gradient_length},
                   {"PANEL_LENGTH", tiling->panel_length},
                   {"SAVED_LENGTH", tiling->saved_length},
                   {"LEAF_LENGTH", tiling->leaf_length},
                   {"SLOT_LENGTH", tiling->slot_length}};
  for (size_t i = 0; i < G_N_ELEMENTS(constants); i++)
    g_string_append_printf(writer->text, "#define %s %zu\n", constants[i].name, constants[i].value);
}

// Networks

// An array may not be empty, so each table ends with an entry of zeros.
static void append_jet_tables(const NetworkUse *use, GString *text) {
  g_string_append(text, "  static const ChainTerm TERMS[] = {");
  for (const JetTerm *term = use->jet->terms; term < use->jet->terms + use->jet->term_count; term++) {
    g_string_append_printf(text, "{%d, %d, {", term->channel, term->factor_count);
    for (int i = 0; i < term->factor_count; i++) g_string_append_printf(text, "%d, ", term->factors[i]);
    codegen_append_number(term->coefficient, g_string_append(text, "}, "));
    g_string_append(text, "}, ");
  }
  g_string_append(text, "{0}};\n  static const ChannelInputs INPUTS[] = {");
  for (int c = 0, row = 0; c < use->jet->channel_count; row += use->spans[c++].count)
    g_string_append_printf(text, "{%d, %d, %d}, ", use->spans[c].first, use->spans[c].count, row);
  g_string_append(text, "{0}};\n");
}

// Returns the body of a function that returns the use's PropagationShape.
static char *describe_shape(const NetworkUse *use, int subtile_count) {
  const NetworkLayout layout = network_get_layout(use->network);
  const NetworkShape *shape = network_get_shape(use->network);
  uint32_t skip_layers = 0;
  for (int layer = 0; layer < shape->depth; layer++) skip_layers |= (uint32_t)use->network->layers[layer].skip << layer;
  GString *text = g_string_new(nullptr);
  append_jet_tables(use, text);
  g_string_append_printf(text,
                         "  const PropagationShape shape = {{%d, %d, %d, %d}, (Activation)%d, %d, %uU, %d, "
                         "{%d, %d, %d, TERMS}, INPUTS};\n  return shape;\n",
                         layout.input_count, layout.depth, layout.tile_count, layout.output_tile_count,
                         shape->activation, shape->output_count, skip_layers, subtile_count, MAX(2, use->jet->order),
                         use->jet->channel_count, use->jet->term_count);
  return g_string_free(text, false);
}

// Uses of the same shape share their machine code.
static int register_shape(SourceWriter *writer, const NetworkUse *use, int group) {
  g_autofree char *body = describe_shape(use, writer->tiling->subtile_counts[group]);
  guint index = writer->shapes->len;
  if (!g_ptr_array_find_with_equal_func(writer->shapes, body, g_str_equal, &index)) {
    g_ptr_array_add(writer->shapes, g_steal_pointer(&body));
    g_array_set_size(writer->is_trained, index + 1);
  }
  g_array_index(writer->is_trained, bool, index) |= use->weight_offset >= 0;
  return (int)index;
}

// A function that returns a structure by its index becomes immediate values, where a table would cost loads.
static void append_uses(SourceWriter *writer) {
  g_string_append(writer->text, "INLINE_FUNCTION UseOffsets get_use_offsets(int index) {\n  UseOffsets use = {0};\n");
  for (int group = 0, index = 0; group < writer->spec.group_count; group++) {
    const ResidualProgram *program = writer->spec.groups[group].program;
    size_t saved_offset = 0;
    for (int i = 0; i < (int)program->uses->len; i++) {
      const NetworkUse *use = residual_program_get_use(program, i);
      const int network = tiling_find_network(writer->tiling, use->network);
      const TiledNetwork *tiled = tiling_get_network(writer->tiling, network);
      g_string_append_printf(
          writer->text,
          "  if (index == %d) { const UseOffsets value = {%d, %d, %d, %d, %d, %d, %zu, %d, %d}; use = value; }\n",
          index++, register_shape(writer, use, group), network, use->first_input, use->first_leaf, tiled->packed_offset,
          tiled->gradient_offset, saved_offset, use->weight_offset >= 0, residual_program_is_first_use(program, i));
      saved_offset += tiling_get_saved_length(writer->tiling, use, group);
    }
  }
  g_string_append(writer->text, "  return use;\n}\n");
}

static void append_propagation(const SourceWriter *writer) {
  for (guint i = 0; i < writer->shapes->len; i++)
    g_string_append_printf(writer->text, "INLINE_FUNCTION PropagationShape get_shape_%u(void) {\n%s}\n", i,
                           (const char *)writer->shapes->pdata[i]);
  for (int is_backward = 0; is_backward < 2; is_backward++) {
    const char *direction = is_backward ? "backward" : "forward";
    g_string_append_printf(writer->text, "INLINE_FUNCTION void run_%s(int shape, const Propagation *pass) {\n",
                           direction);
    for (guint i = 0; i < writer->shapes->len; i++)
      if (!is_backward || g_array_index(writer->is_trained, bool, i))
        g_string_append_printf(writer->text, "  if (shape == %u) propagate_%s(get_shape_%u(), pass);\n", i, direction,
                               i);
    g_string_append(writer->text, "}\n");
  }
}

// Residual groups

static void append_group_shapes(const SourceWriter *writer) {
  g_string_append(writer->text, "INLINE_FUNCTION GroupShape get_group_shape(int index) {\n  GroupShape group = {0};\n");
  for (int group = 0, first_use = 0; group < writer->spec.group_count; group++) {
    const ResidualProgram *program = writer->spec.groups[group].program;
    const int end_use = first_use + (int)program->uses->len;
    g_string_append_printf(
        writer->text,
        "  if (index == %d) { const GroupShape value = {%d, %d, %d, %d, %d, %d, %d, %d}; group = value; }\n", group,
        writer->tiling->subtile_counts[group], program->coordinate_count, program->residual_count,
        program->first_argument, program->first_unknown, first_use, end_use,
        residual_program_uses_all_networks(program));
    first_use = end_use;
  }
  g_string_append(writer->text, "  return group;\n}\n");
}

static void append_data_program(const SourceWriter *writer, const ResidualProgram *program) {
  program_emit(program->data, (CodeArray[]){{"coordinates", "stride", program->coordinate_count}},
               (CodeArray[]){{"data", "stride", program->data_count}}, gpu_get_table_locator(writer->gpu),
               writer->text);
}

// The adjoint of a leaf is Σ (∂objective/∂residual) (∂residual/∂leaf).
static void append_residual_program(const SourceWriter *writer, const ResidualProgram *program) {
  GString *text = writer->text;
  const CodeArray inputs[] = {{"point->arguments", "point->stride", program->data_count - program->first_argument},
                              {"point->leaves", "point->stride", program->first_unknown},
                              {"point->unknowns", "1", program->leaf_count - program->first_unknown}};
  g_string_append_printf(text, "  double results[%d];\n", MAX(1, program->result_count));
  program_emit(program->linearisation, inputs, (CodeArray[]){{"results", "1", program->result_count}},
               gpu_get_table_locator(writer->gpu), text);
  for (int r = 0; r < program->residual_count; r++)
    g_string_append_printf(text, "  results[%d] = record_residual(point, %d, results[%d]);\n", r, r, r);
  const int adjoint_count =
      writer->spec.network_count > 0 ? program->first_unknown + program->trained_unknown_count : 0;
  for (int leaf = 0; leaf < adjoint_count; leaf++) {
    g_string_append_printf(text, "  point->adjoints[%d * point->stride] = 0", leaf);
    for (int r = 0; r < program->residual_count; r++) {
      const int partial = program->partial_indices[r * program->leaf_count + leaf];
      if (partial >= 0) g_string_append_printf(text, " + apply_chain_rule(results[%d], results[%d])", r, partial);
    }
    g_string_append(text, ";\n");
  }
}

static void append_dispatch(const SourceWriter *writer, const char *declaration,
                            void (*append_body)(const SourceWriter *writer, const ResidualProgram *program)) {
  g_string_append_printf(writer->text, "%s {\n", declaration);
  for (int group = 0; group < writer->spec.group_count; group++) {
    g_string_append_printf(writer->text, "if (group == %d) {\n", group);
    append_body(writer, writer->spec.groups[group].program);
    g_string_append(writer->text, "}\n");
  }
  g_string_append(writer->text, "}\n");
}

char *collocation_generate_source(Gpu *gpu, ResidualBatchSpec spec, const CollocationTiling *tiling,
                                  bool computes_jacobian) {
  g_autoptr(GPtrArray) shapes = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GArray) is_trained = g_array_new(false, true, sizeof(bool));
  SourceWriter writer = {gpu, spec, tiling, g_string_new(nullptr), shapes, is_trained};
  g_string_append_printf(writer.text, "#define COMPUTES_JACOBIAN %d\n", computes_jacobian);
  append_constants(&writer);
  g_string_append(writer.text, "#include \"cuda/kernels/collocation.h\"\n");
  append_uses(&writer);
  append_propagation(&writer);
  append_group_shapes(&writer);
  append_dispatch(&writer,
                  "INLINE_FUNCTION void compute_data(int group, const double *coordinates, double *data, int stride)",
                  append_data_program);
  append_dispatch(&writer, "INLINE_FUNCTION void compute_residuals(int group, PointResiduals *point)",
                  append_residual_program);
  return g_string_free(writer.text, false);
}
