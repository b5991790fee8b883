#include "methods/fem/model_evaluation.h"

#include <math.h>

#include "expr/auxiliary.h"
#include "methods/fem/model_io.h"
#include "methods/fem/model_quadrature.h"
#include "output/subdivision.h"
#include "solvers/radau.h"

// A point counts as inside the mesh up to this distance from it, relative to the longest axis.
static constexpr double DOMAIN_MARGIN = 2e-9;

// Dense output: fills `weights`, which give the time derivative of `order` from consecutive frames starting at `first`,
// and returns their number. Beyond the last step of an unfinished solve, the last state is held constant.
static int get_time_weights(const FemModel *model, double time, int order, int *first, double *weights) {
  int stage_count = model->stage_count;
  *first = 0, weights[0] = order == 0;
  if (model->step_starts->len == 0) return 1;
  double direction =
      copysign(1, fem_model_get_step_times(model, 0)[stage_count] - fem_model_get_step_times(model, 0)[0]);
  guint low = 0, high = model->step_starts->len - 1;
  while (low < high) {
    guint middle = (low + high) / 2;
    if (direction * (fem_model_get_step_times(model, middle)[stage_count] - time) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  const double *times = fem_model_get_step_times(model, low);
  double fraction = CLAMP((time - times[0]) / (times[stage_count] - times[0]), -1, 1);
  lagrange_compute_weights(stage_count + 1, times, times[0] + fraction * (times[stage_count] - times[0]), order,
                           weights);
  *first = g_array_index(model->step_starts, int, low);
  return stage_count + 1;
}

// The channels to evaluate at each point, and workspace.
typedef struct {
  const FemModel *model;
  int channel_count;
  const Channel *channels;
  int order;  // the highest order of their space derivatives
  double *table, *weights;
} FemEvaluation;

static double evaluate_channel(const FemEvaluation *evaluation, PointLocation location, Channel channel, double time) {
  const FemModel *model = evaluation->model;
  int time_order = channel_get_order(channel, model->problem->time_axis), first;
  int node_count = model->mesh->elements[channel.field]->node_count;
  const int *dofs = local_mesh_get_dofs(model->mesh, location.cell, channel.field);
  const double *weights = channel.order > time_order ? evaluation->weights : evaluation->table;
  double time_weights[RADAU_MAX_STAGES + 1], value = 0;
  if (channel.order > time_order)
    local_mesh_get_interpolation_weights(model->mesh, location, channel.field, evaluation->table,
                                         channel.order - time_order, channel.axes, evaluation->weights);
  for (int k = 0, count = get_time_weights(model, time, time_order, &first, time_weights); k < count; k++) {
    const double *frame = model->frames->pdata[first + k];
    double sum = 0;
    for (int node = 0; node < node_count; node++) sum += weights[node] * frame[dofs[node]];
    value += time_weights[k] * sum;
  }
  return value;
}

static void evaluate_point(const FemEvaluation *evaluation, PointLocation location, const double *point, size_t stride,
                           double *values) {
  const FemModel *model = evaluation->model;
  double time = model->problem->time_axis < 0 ? 0 : point[model->problem->time_axis];
  for (int i = 0, tabulated_degree = 0; i < evaluation->channel_count; i++) {
    int group = auxiliary_get_index(AUXILIARY_GROUP_INDICATOR, evaluation->channels[i].field);
    if (group >= 0) {
      values[i * stride] =
          (double)(material_groups(model->domain_mesh, model->mesh->materials[location.cell]) >> group & 1);
      continue;
    }
    const LagrangeElement *element = model->mesh->elements[evaluation->channels[i].field];
    if (element->degree != tabulated_degree)
      element_tabulate(element, evaluation->order, location.point, evaluation->table);
    tabulated_degree = element->degree;
    values[i * stride] = evaluate_channel(evaluation, location, evaluation->channels[i], time);
  }
}

static double get_domain_margin(const Problem *problem) {
  double max_extent = 0;
  for (int axis = 0; axis < problem->space_count; axis++)
    max_extent = fmax(max_extent, problem->axes[axis].high - problem->axes[axis].low);
  return DOMAIN_MARGIN * max_extent;
}

// The rank with the nearest cell evaluates a point. Outside the mesh, values are NaN.
static PetscErrorCode evaluate_points(void *data, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  const FemModel *model = data;
  const Problem *problem = model->problem;
  int rank, cell_dof_count = model->mesh->offsets[problem->field_count];
  g_autofree double *table = g_new(double, (FEM_MAX_DERIVATIVES + 1) * cell_dof_count);
  g_autofree PointLocation *locations = g_new(PointLocation, count);
  g_autofree RankDistance *nearest = g_new(RankDistance, count);
  FemEvaluation evaluation = {model, channel_count, channels, 0, table, table + FEM_MAX_DERIVATIVES * cell_dof_count};
  for (int i = 0; i < channel_count; i++)
    evaluation.order = MAX(evaluation.order, channels[i].order - channel_get_order(channels[i], problem->time_axis));
  PetscCheck(evaluation.order <= 2, model->comm, PETSC_ERR_SUP,
             "finite elements give two derivatives in space at most");
  PetscCallMPI(MPI_Comm_rank(model->comm, &rank));
  for (size_t i = 0; i < (size_t)count; i++) {
    locations[i] = local_mesh_locate_point(model->mesh, points + i * problem->axis_count);
    nearest[i] = (RankDistance){locations[i].distance, rank};
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, nearest, count, MPI_DOUBLE_INT, MPI_MINLOC, model->comm));
  double margin = get_domain_margin(problem);
  for (size_t i = 0; i < (size_t)count; i++) {
    bool inside = nearest[i].distance <= margin;
    for (size_t k = 0; k < (size_t)channel_count; k++) values[k * count + i] = inside ? 0 : NAN;
    if (inside && nearest[i].rank == rank)
      evaluate_point(&evaluation, locations[i], points + i * problem->axis_count, count, values + i);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, values, count * channel_count, MPI_DOUBLE, MPI_SUM, model->comm));
  return 0;
}

static int get_resolution(const void *data, int axis) {
  const FemModel *model = data;
  return axis == model->problem->time_axis ? (int)model->times->len : model->resolution;
}

static WeightedPoints create_quadrature(void *model, double min_count) {
  return fem_model_create_quadrature(model, min_count, FEM_QUADRATURE_GAUSS);
}

static PetscErrorCode create_visualisation_mesh(void *data, double vertex_count, VisualisationMesh *visualisation) {
  const FemModel *model = data;
  const LocalMesh *mesh = model->mesh;
  return subdivide_cells(model->comm, model->problem, mesh->shape.simplex, mesh->cell_count, mesh->corners,
                         vertex_count, visualisation);
}

static void destroy_model(void *model) { fem_model_destroy(model); }

Model fem_model_wrap(FemModel *model) {
  static const ModelOperations operations = {.evaluate_points = evaluate_points,
                                             .create_visualisation_mesh = create_visualisation_mesh,
                                             .create_quadrature = create_quadrature,
                                             .get_resolution = get_resolution,
                                             .write = fem_model_write,
                                             .destroy = destroy_model};
  return (Model){&operations, model};
}
