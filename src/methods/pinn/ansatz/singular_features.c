// Singular enrichment of the network inputs. A field varies like log r or 1 / r around a small hole, and like
// r^(π/angle) at a re-entrant corner. Networks approximate these poorly, so they are added as features.
#include <math.h>

#include "methods/pinn/ansatz/formulation_impl.h"

typedef struct {
  guint max_feature_count;             // no further hole or corner is added beyond this
  int raster_size_2d, raster_size_3d;  // cells per axis in the search for holes
  double core_radius;                  // relative to the first axis; regularises the feature at the centre of a hole
  int cut_sample_count;                // directions around a corner, and points along its branch cut
  double cut_sample_radius;            // of those directions, relative to the diagonal of the box
} EnrichmentParameters;

static constexpr EnrichmentParameters ENRICHMENT = {
    .max_feature_count = 16,
    .raster_size_2d = 200,
    .raster_size_3d = 40,
    .core_radius = 1e-6,
    .cut_sample_count = 2000,
    .cut_sample_radius = 1e-4,
};

static Expr build_offset(Graph *graph, const double *point, int axis) {
  return expr_subtract(graph, expr_axis(graph, axis), expr_constant(graph, point[axis]));
}

// Holes

// The cell centres of a uniform grid on the box, with the first axis varying fastest.
typedef struct {
  int dimension, length, count;
  double **coordinates;
  bool *visited;  // [count] inside the geometry, or already assigned to a hole
} HoleRaster;

// Flood fill: marks the exterior cells connected to `seed`, and computes their centroid. Returns false if they reach a
// side of the box.
static bool flood_fill(HoleRaster raster, int seed, double *centre) {
  g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(int));
  bool enclosed = raster.visited[seed] = true;
  g_array_append_val(cells, seed);
  for (guint i = 0; i < cells->len; i++) {
    const int cell = g_array_index(cells, int, i);
    for (int axis = 0, stride = 1; axis < raster.dimension; axis++, stride *= raster.length) {
      centre[axis] += (raster.coordinates[axis][cell] - centre[axis]) / (i + 1);
      for (int step = -1; step <= 1; step += 2) {
        const int index = cell / stride % raster.length + step, next = cell + step * stride;
        const bool is_in_range = index >= 0 && index < raster.length;
        enclosed &= is_in_range;
        if (is_in_range && !raster.visited[next]) raster.visited[next] = true, g_array_append_val(cells, next);
      }
    }
  }
  return enclosed;
}

// The feature is regularised, because output grids and the reference solution may evaluate it at the centre.
static void add_hole_feature(Formulation *formulation, const double *centre) {
  Graph *graph = formulation->problem->graph;
  const Expr core =
      expr_constant(graph, pow(ENRICHMENT.core_radius * (formulation->box.high[0] - formulation->box.low[0]), 2));
  const Expr radius_squared = expr_add(graph, problem_build_squared_distance(formulation->problem, centre), core);
  formulation_add_feature(formulation, formulation->problem->space_count == 2
                                           ? EXPR_APPLY(graph, LOG, radius_squared)
                                           : EXPR_APPLY(graph, POWER, radius_squared, expr_constant(graph, -0.5)));
}

static void add_hole_features(Formulation *formulation) {
  const int dimension = formulation->problem->space_count;
  const int length = dimension == 2 ? ENRICHMENT.raster_size_2d : ENRICHMENT.raster_size_3d,
            count = (int)pow(length, dimension);
  g_autofree double **coordinates = rows_create(dimension, count);
  g_autofree bool *visited = g_new(bool, count);
  for (int i = 0; i < count; i++)
    for (int axis = 0, rest = i; axis < dimension; axis++, rest /= length)
      coordinates[axis][i] = formulation->box.low[axis] + (formulation->box.high[axis] - formulation->box.low[axis]) *
                                                              (rest % length + 0.5) / length;
  geometry_contains(formulation->problem->geometry, count, (const double *const *)coordinates, visited);
  for (int i = 0; i < count && formulation->features->len < ENRICHMENT.max_feature_count; i++) {
    double centre[GEOMETRY_MAX_AXES] = {};
    if (!visited[i] && flood_fill((HoleRaster){dimension, length, count, coordinates, visited}, i, centre) &&
        !problem_contains_point(formulation->problem, centre))
      add_hole_feature(formulation, centre);
  }
}

// Corners

static bool contains_polar_point(const Problem *problem, const double *origin, double distance, double angle) {
  return problem_contains_point(
      problem, (double[GEOMETRY_MAX_AXES]){origin[0] + distance * cos(angle), origin[1] + distance * sin(angle)});
}

// Returns the direction of the branch cut, which bisects the exterior angle of a corner. The polar angle jumps across
// the cut, so the result is NaN if the cut intersects the domain.
static double find_branch_cut(const Formulation *formulation, const double *point) {
  const int sample_count = ENRICHMENT.cut_sample_count;
  const double diagonal =
      hypot(formulation->box.high[0] - formulation->box.low[0], formulation->box.high[1] - formulation->box.low[1]);
  double x = 0, y = 0;
  for (int i = 0; i < sample_count; i++) {
    const double angle = 2 * M_PI * (i + 0.5) / sample_count;
    if (!contains_polar_point(formulation->problem, point, ENRICHMENT.cut_sample_radius * diagonal, angle))
      x += cos(angle), y += sin(angle);
  }
  for (int i = 1; i <= sample_count; i++)
    if (contains_polar_point(formulation->problem, point, diagonal * i / sample_count, atan2(y, x))) return NAN;
  return atan2(y, x);
}

// Adds the real and imaginary parts of z^(π/angle), the leading singular functions for Dirichlet and Neumann edges.
static void add_corner_features(Formulation *formulation, const ReentrantCorner *corner) {
  Graph *graph = formulation->problem->graph;
  const double cut = find_branch_cut(formulation, corner->position), power = M_PI / corner->angle;
  if (isnan(cut)) return;
  const Expr offset[] = {build_offset(graph, corner->position, 0), build_offset(graph, corner->position, 1)};
  const Expr along =
      expr_dot(graph, 2, offset, (Expr[]){expr_constant(graph, -cos(cut)), expr_constant(graph, -sin(cut))});
  const Expr across =
      expr_dot(graph, 2, offset, (Expr[]){expr_constant(graph, sin(cut)), expr_constant(graph, -cos(cut))});
  const Expr phase = expr_multiply(graph, expr_constant(graph, power), EXPR_APPLY(graph, ATAN2, across, along));
  const Expr magnitude =
      EXPR_APPLY(graph, POWER, problem_build_squared_distance(formulation->problem, corner->position),
                 expr_constant(graph, power / 2));
  formulation_add_feature(formulation, expr_multiply(graph, magnitude, EXPR_APPLY(graph, COS, phase)));
  formulation_add_feature(formulation, expr_multiply(graph, magnitude, EXPR_APPLY(graph, SIN, phase)));
}

// The exponent π/angle holds only for a scalar second-order equation in two dimensions.
static void add_reentrant_corner_features(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  const int *orders = problem->fields[0].orders;
  if (problem->space_count != 2 || problem->field_count != 1 || orders[0] != 2 || orders[1] != 2) return;
  g_autoptr(GArray) corners = problem_find_reentrant_corners(problem);
  for (guint i = 0; i < corners->len && formulation->features->len < ENRICHMENT.max_feature_count; i++)
    add_corner_features(formulation, &g_array_index(corners, ReentrantCorner, i));
}

void formulation_add_singular_features(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  if (!problem->geometry || problem->space_count < 2 || formulation->options->is_classic) return;
  for (int axis = 0; axis < problem->space_count; axis++)
    if (problem->axes[axis].periodic || problem->axes[axis].parameter) return;
  add_hole_features(formulation);
  add_reentrant_corner_features(formulation);
}
