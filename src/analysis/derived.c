#include "analysis/derived.h"

#include <math.h>

#include "analysis/functionals.h"

// The relative tolerance of a functional is a hundredth of the model's error estimate, within these bounds.
constexpr double ERROR_TO_TOLERANCE_RATIO = 100;
constexpr double MIN_TOLERANCE = 1e-13;
constexpr double MAX_TOLERANCE = 1e-6;
constexpr double DEFAULT_TOLERANCE = 1e-8;  // without an estimate

struct DerivedModel {
  FunctionalContext functionals;  // its model is the extended one
  Model inner;
  ModelOperations operations;
  double *constants;  // [unknown_count]
  GHashTable *cache;  // values of the functionals, keyed by index and time
};

static PetscErrorCode get_derived_value(DerivedModel *derived, int index, const double *point, double *value) {
  const Problem *problem = derived->functionals.problem;
  if (index < problem->unknown_count) {
    *value = derived->constants[index];
    return 0;
  }
  double index_and_time[2] = {index, problem->time_axis < 0 ? 0 : point[problem->time_axis]};
  g_autoptr(GBytes) key = g_bytes_new(index_and_time, sizeof index_and_time);
  if (!g_hash_table_contains(derived->cache, key)) {
    PetscCall(functional_evaluate(&derived->functionals, &problem->reductions[index - problem->unknown_count],
                                  index_and_time[1], value));
    g_hash_table_insert(derived->cache, g_bytes_ref(key), g_memdup2(value, sizeof *value));
  }
  *value = *(double *)g_hash_table_lookup(derived->cache, key);
  return 0;
}

// The inner model's channels are evaluated into the first rows of `values`, and then moved to their final rows.
// Exactly one of `points` and `grid` is set.
static PetscErrorCode evaluate_channels(DerivedModel *derived, size_t count, const double *points, Grid grid,
                                        int channel_count, const Channel *channels, double *values) {
  const Model *inner = &derived->inner;
  g_autofree Channel *inner_channels = g_new(Channel, channel_count);
  int inner_count = 0;
  for (int k = 0; k < channel_count; k++)
    if (channel_get_unknown_index(channels[k]) < 0) inner_channels[inner_count++] = channels[k];
  if (inner_count > 0)
    PetscCall(grid.counts ? inner->operations->evaluate_grid(inner->data, grid, inner_count, inner_channels, values)
                          : inner->operations->evaluate_points(inner->data, (int)count, points, inner_count,
                                                               inner_channels, values));
  for (int k = channel_count - 1; k >= 0; k--) {
    int index = channel_get_unknown_index(channels[k]);
    if (index < 0) memmove(values + k * count, values + --inner_count * count, count * sizeof *values);
    for (size_t i = 0; index >= 0 && i < count; i++)
      PetscCall(get_derived_value(derived, index,
                                  points ? points + i * derived->functionals.problem->axis_count : nullptr,
                                  &values[k * count + i]));
  }
  return 0;
}

static PetscErrorCode evaluate_points(void *derived, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  return evaluate_channels(derived, count, points, (Grid){}, channel_count, channels, values);
}

static PetscErrorCode evaluate_grid(void *data, Grid grid, int channel_count, const Channel *channels, double *values) {
  DerivedModel *derived = data;
  size_t count = 1;
  for (int axis = 0; axis < derived->functionals.problem->axis_count; axis++) count *= grid.counts[axis];
  return evaluate_channels(derived, count, nullptr, grid, channel_count, channels, values);
}

static int get_resolution(const void *data, int axis) {
  const Model *inner = &((const DerivedModel *)data)->inner;
  return inner->operations->get_resolution(inner->data, axis);
}

static PetscErrorCode write_inner_model(void *data, Hdf5Group group) {
  const Model *inner = &((DerivedModel *)data)->inner;
  return inner->operations->write(inner->data, group);
}

// A functional is collective, so it cannot be evaluated within evaluate_grid, where each rank has a different grid.
static bool fields_use_reductions(const Problem *problem) {
  for (const Report *report = problem->reports; report < problem->reports + problem->report_count; report++) {
    g_autoptr(GArray) variables =
        expr_collect_channels(problem->graph, report->rows * report->columns, report->components);
    for (guint i = 0; !report->is_number && i < variables->len; i++) {
      Channel channel;
      expr_is_channel(problem->graph, g_array_index(variables, Expr, i), &channel);
      if (channel_get_unknown_index(channel) >= problem->unknown_count) return true;
    }
  }
  return false;
}

static GPtrArray *create_material_geometries(const Problem *problem, const DomainMesh *mesh) {
  if (!problem->has_materials || problem->reduction_count == 0) return nullptr;
  GPtrArray *materials = g_ptr_array_new_with_free_func((GDestroyNotify)geometry_destroy);
  for (guint i = 0; i < mesh->material_groups->len; i++) {
    Geometry *geometry = domain_mesh_create_geometry(mesh, (int)i);
    if (geometry) g_ptr_array_add(materials, geometry);
  }
  return materials;
}

static double choose_tolerance(double error_estimate) {
  return isnan(error_estimate) ? DEFAULT_TOLERANCE
                               : CLAMP(error_estimate / ERROR_TO_TOLERANCE_RATIO, MIN_TOLERANCE, MAX_TOLERANCE);
}

DerivedModel *derived_model_create(MPI_Comm comm, const Problem *problem, const DomainMesh *mesh, Model model,
                                   const double *identified, double error_estimate, Model *extended) {
  DerivedModel *derived = g_new(DerivedModel, 1);
  const bool supports_grids = model.operations->evaluate_grid && !fields_use_reductions(problem);
  *extended = (Model){&derived->operations, derived};
  *derived = (DerivedModel){
      .functionals = {comm, problem, *extended, choose_tolerance(error_estimate),
                      create_material_geometries(problem, mesh)},
      .inner = model,
      .operations = {.evaluate_points = evaluate_points,
                     .evaluate_grid = supports_grids ? evaluate_grid : nullptr,
                     .get_resolution = get_resolution,
                     .write = write_inner_model},
      .constants = g_memdup2(identified, problem->unknown_count * sizeof *identified),
      .cache = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free)};
  return derived;
}

void derived_model_destroy(DerivedModel *derived) {
  if (!derived) return;
  g_clear_pointer(&derived->functionals.materials, g_ptr_array_unref);
  g_hash_table_unref(derived->cache);
  g_free(derived->constants);
  g_free(derived);
}
