#include "methods/fem/discretisation.h"

#include <math.h>

// The memory of a solve: element matrices, LU factors under nested dissection, work vectors and stored frames.
static const struct {
  double bytes_per_entry;  // of an element matrix, with its COO indices and the assembled matrix
  double fill_2d;          // factor entries per unknown and field, over log2(nodes)
  double fill_3d;          // the same, over cbrt(nodes)
  double work_vectors;
  double frame_overhead;      // the factor on the stored frames
  double max_index_fraction;  // of the range of PetscInt
} MEMORY_MODEL = {.bytes_per_entry = 64,
                  .fill_2d = 8,
                  .fill_3d = 16,
                  .work_vectors = 60,
                  .frame_overhead = 1.5,
                  .max_index_fraction = 0.5};

static constexpr int MIN_CELLS_PER_RANK = 2;

FemDiscretisation discretisation_copy(const FemDiscretisation *discretisation) {
  for (int axis = 0; axis < discretisation_count_box_axes(discretisation); axis++)
    g_array_ref(discretisation->spec.lines[axis]);
  return *discretisation;
}

void discretisation_clear(FemDiscretisation *discretisation) {
  for (int axis = 0; axis < FEM_MAX_DIMENSION; axis++)
    g_clear_pointer(&discretisation->spec.lines[axis], g_array_unref);
}

int discretisation_count_box_axes(const FemDiscretisation *discretisation) {
  return discretisation->spec.mesh ? 0 : discretisation->spec.shape.dimension;
}

int discretisation_count_axis_cells(const FemDiscretisation *discretisation, int axis) {
  return (int)discretisation->spec.lines[axis]->len - 1;
}

int discretisation_count_slabs(const FemDiscretisation *discretisation) {
  int count = 0;
  for (int axis = 0; axis < discretisation_count_box_axes(discretisation); axis++)
    count += discretisation_count_axis_cells(discretisation, axis);
  return count;
}

static int count_cells_per_box(CellShape shape) { return !shape.simplex ? 1 : shape.dimension == 2 ? 2 : 6; }

static double count_cells(const FemDiscretisation *discretisation) {
  const MeshSpec *spec = &discretisation->spec;
  if (spec->mesh) return ldexp(spec->mesh->cell_count, spec->shape.dimension * spec->refinements);
  double count = count_cells_per_box(spec->shape);
  for (int axis = 0; axis < spec->shape.dimension; axis++)
    count *= discretisation_count_axis_cells(discretisation, axis);
  return count;
}

static double estimate_cell_unknowns(const FemOptions *options, int degree) {
  return options->form->field_count * pow(degree, options->shape.dimension) / count_cells_per_box(options->shape);
}

double discretisation_estimate_unknowns(const FemOptions *options, const FemDiscretisation *discretisation) {
  return count_cells(discretisation) * estimate_cell_unknowns(options, discretisation->degree);
}

static double estimate_fill(int dimension, double node_count) {
  if (dimension == 1) return 0;
  return dimension == 2 ? MEMORY_MODEL.fill_2d * log2(node_count + 1) : MEMORY_MODEL.fill_3d * cbrt(node_count);
}

double discretisation_estimate_memory(const FemOptions *options, const FemDiscretisation *discretisation,
                                      double step_count) {
  double unknowns = discretisation_estimate_unknowns(options, discretisation), fields = options->form->field_count;
  double cell_dofs = fields * cell_shape_count_nodes(options->shape, discretisation->degree);
  double entries = count_cells(discretisation) * cell_dofs * cell_dofs;
  double max_index = MEMORY_MODEL.max_index_fraction * PETSC_MAX_INT;
  if (entries > max_index * options->rank_count || unknowns > max_index) return INFINITY;
  double vectors = fields * estimate_fill(options->shape.dimension, unknowns / fields) + MEMORY_MODEL.work_vectors +
                   MEMORY_MODEL.frame_overhead * step_count * options->stage_count;
  return MEMORY_MODEL.bytes_per_entry * entries + sizeof(double) * unknowns * vectors;
}

// In 1-D, a -point condition may replace the row of an end, which must then be on the same rank. A -mesh is
// distributed before it is refined.
int discretisation_count_ranks(const FemOptions *options, const FemDiscretisation *discretisation) {
  if (options->shape.dimension == 1 && options->form->point_conditions->len) return 1;
  double cells = discretisation->spec.mesh ? discretisation->spec.mesh->cell_count : count_cells(discretisation);
  double ranks = fmin(discretisation_estimate_unknowns(options, discretisation) / options->min_unknowns_per_rank,
                      cells / MIN_CELLS_PER_RANK);
  return (int)CLAMP(ranks, 1, options->rank_count);
}

void discretisation_describe(const FemOptions *options, const FemDiscretisation *discretisation, GString *text) {
  static const char *const cell_names[2][FEM_MAX_DIMENSION] = {{"intervals", "quadrilaterals", "hexahedra"},
                                                               {"", "triangles", "tetrahedra"}};
  int axis_count = discretisation_count_box_axes(discretisation);
  g_string_append_printf(text, "degree %d", discretisation->degree);
  if (fem_options_get_min_degree(options) > 1)
    g_string_append_printf(text, " and %d (Taylor-Hood)", discretisation->degree - 1);
  g_string_append_printf(text, ", %.0f %s", count_cells(discretisation),
                         cell_names[options->shape.simplex][options->shape.dimension - 1]);
  for (int axis = 0; axis_count > 1 && axis < axis_count; axis++)
    g_string_append_printf(text, "%s%d%s", axis ? " x " : " (", discretisation_count_axis_cells(discretisation, axis),
                           axis + 1 == axis_count ? ")" : "");
}
