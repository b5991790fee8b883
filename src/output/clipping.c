// Marching simplices. Each grid cell is split into simplices by Kuhn's triangulation. The inside part of a simplex with
// i corners inside and o outside has its vertices in an i × (o + 1) table: each inside corner, then the points where
// its edges to the outside corners cross the boundary. The monotone lattice paths through that table are the simplices
// of its staircase triangulation, which conforms between neighbours.
#include "output/clipping.h"

#include <math.h>

#include "output/subdivision.h"
#include "parallel/broadcast.h"

constexpr int BISECTION_STEPS = 20;  // to locate the boundary on an edge
constexpr int MAX_SIMPLEX_CORNERS = MESH_MAX_AXES + 1;
constexpr double MIN_RELATIVE_VOLUME = 1e-12;  // of a simplex that is kept

// The indices of the grid points at the ends of an edge. A grid point is the degenerate edge from itself to itself.
typedef struct {
  int inner, outer;
} GridEdge;

typedef struct {
  const OutputGrid *grid;
  int dimension, strides[MESH_MAX_AXES + 1];
  bool *inside;                // [grid point]
  GHashTable *vertex_numbers;  // from an edge to the one-based index of the vertex on it
  GArray *edges;               // of GridEdge, [vertex]
  GArray *corners;             // of int, [simplex][corner]
} GridClipper;

static double get_grid_coordinate(const GridClipper *clipper, int point, int axis) {
  return clipper->grid->coordinates[axis][point / clipper->strides[axis] % clipper->grid->counts[axis]];
}

// Returns points[edge][axis_count] at fractions[edge] of the way from the inner end to the outer. Null means 0.
static double *interpolate_edges(const GridClipper *clipper, const GArray *edges, const double *fractions) {
  size_t axis_count = clipper->grid->problem->axis_count;
  double *points = g_new0(double, edges->len *axis_count + 1);
  for (guint i = 0; i < edges->len; i++) {
    GridEdge edge = g_array_index(edges, GridEdge, i);
    for (int axis = 0; axis < clipper->dimension; axis++) {
      double start = get_grid_coordinate(clipper, edge.inner, axis);
      points[i * axis_count + axis] =
          start + (fractions ? fractions[i] : 0) * (get_grid_coordinate(clipper, edge.outer, axis) - start);
    }
  }
  return points;
}

static bool *classify_edge_points(const GridClipper *clipper, const GArray *edges, const double *fractions) {
  g_autofree double *points = interpolate_edges(clipper, edges, fractions);
  return domain_contains_points(clipper->grid->problem, edges->len, points);
}

static int get_edge_vertex(GridClipper *clipper, GridEdge edge) {
  gpointer key = GSIZE_TO_POINTER((size_t)edge.inner * clipper->strides[clipper->dimension] + edge.outer);
  if (!g_hash_table_contains(clipper->vertex_numbers, key))
    g_hash_table_insert(clipper->vertex_numbers, key, GUINT_TO_POINTER(g_array_append_val(clipper->edges, edge)->len));
  return GPOINTER_TO_INT(g_hash_table_lookup(clipper->vertex_numbers, key)) - 1;
}

static void clip_simplex(GridClipper *clipper, const int *points) {
  int inner[MAX_SIMPLEX_CORNERS], outer[MAX_SIMPLEX_CORNERS], inner_count = 0, outer_count = 0;
  for (int i = 0; i <= clipper->dimension; i++)
    *(clipper->inside[points[i]] ? &inner[inner_count++] : &outer[outer_count++]) = points[i];
  for (unsigned path = 0; inner_count && path < 1U << clipper->dimension; path++) {
    if (__builtin_popcount(path) != outer_count) continue;
    for (int step = 0; step <= clipper->dimension; step++) {
      int column = __builtin_popcount(path & ((1U << step) - 1)), inner_point = inner[step - column];
      g_array_append_vals(
          clipper->corners,
          &(int){get_edge_vertex(clipper, (GridEdge){inner_point, column ? outer[column - 1] : inner_point})}, 1);
    }
  }
}

static void clip_cell(GridClipper *clipper, int origin) {
  for (int axis = 0; axis < clipper->dimension; axis++)
    if (origin / clipper->strides[axis] % clipper->grid->counts[axis] == clipper->grid->counts[axis] - 1) return;
  for (int permutation = 0; permutation < (clipper->dimension == 3 ? 6 : clipper->dimension); permutation++) {
    int points[MAX_SIMPLEX_CORNERS] = {origin};
    for (int i = 0; i < clipper->dimension; i++)
      points[i + 1] = points[i] + clipper->strides[AXIS_PERMUTATIONS[permutation][i]];
    clip_simplex(clipper, points);
  }
}

// Returns points[vertex][axis_count]. On an edge that crosses the boundary, it is the last inside point of a bisection.
static double *locate_vertices(const GridClipper *clipper) {
  g_autoptr(GArray) crossing = g_array_new(FALSE, FALSE, sizeof(GridEdge));
  const GridEdge *edges = (GridEdge *)(void *)clipper->edges->data;
  g_autofree double *crossing_fractions = g_new0(double, clipper->edges->len + 1),
                    *fractions = g_new0(double, clipper->edges->len + 1);
  for (guint i = 0; i < clipper->edges->len; i++)
    if (edges[i].inner != edges[i].outer) g_array_append_val(crossing, edges[i]);
  for (int step = 1; step <= BISECTION_STEPS; step++) {
    for (guint i = 0; i < crossing->len; i++) crossing_fractions[i] += ldexp(1, -step);
    g_autofree bool *inside = classify_edge_points(clipper, crossing, crossing_fractions);
    for (guint i = 0; i < crossing->len; i++) crossing_fractions[i] -= inside[i] ? 0 : ldexp(1, -step);
  }
  for (guint i = 0, next = 0; i < clipper->edges->len; i++)
    if (edges[i].inner != edges[i].outer) fractions[i] = crossing_fractions[next++];
  return interpolate_edges(clipper, clipper->edges, fractions);
}

// Fills the simplex's centroid, and returns its signed volume relative to that of an unclipped simplex.
static double compute_simplex_volume(const GridClipper *clipper, const double *points, const int *corners,
                                     double *centroid) {
  double jacobian[MESH_MAX_AXES][MESH_MAX_AXES] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  size_t axis_count = clipper->grid->problem->axis_count;
  for (int axis = 0; axis < clipper->dimension; axis++) {
    double first = centroid[axis] = points[corners[0] * axis_count + axis];
    for (int i = 0; i < clipper->dimension; i++) {
      double offset = points[corners[i + 1] * axis_count + axis] - first;
      centroid[axis] += offset / (clipper->dimension + 1);
      jacobian[i][axis] = offset / (clipper->grid->coordinates[axis][1] - clipper->grid->coordinates[axis][0]);
    }
  }
  return jacobian[0][0] * (jacobian[1][1] * jacobian[2][2] - jacobian[1][2] * jacobian[2][1]) -
         jacobian[0][1] * (jacobian[1][0] * jacobian[2][2] - jacobian[1][2] * jacobian[2][0]) +
         jacobian[0][2] * (jacobian[1][0] * jacobian[2][1] - jacobian[1][1] * jacobian[2][0]);
}

// Drops degenerate simplices, and those that span a concavity between vertices on the boundary.
static void append_valid_simplices(const GridClipper *clipper, const double *points, VisualisationMesh *mesh) {
  size_t axis_count = clipper->grid->problem->axis_count, size = clipper->dimension + 1,
         count = clipper->corners->len / size;
  const int *corners = (int *)(void *)clipper->corners->data;
  g_autofree double *centroids = g_new0(double, count *axis_count + 1), *volumes = g_new(double, count + 1);
  g_autofree int *vertex_numbers = g_new0(int, clipper->edges->len + 1);
  for (size_t i = 0; i < count; i++)
    volumes[i] = compute_simplex_volume(clipper, points, corners + i * size, centroids + i * axis_count);
  g_autofree bool *inside = domain_contains_points(clipper->grid->problem, count, centroids);
  for (size_t i = 0; i < count; i++) {
    for (size_t k = 0; inside[i] && fabs(volumes[i]) > MIN_RELATIVE_VOLUME && k < size; k++) {
      int vertex = corners[i * size + (k < 2 && volumes[i] < 0 ? 1 - k : k)];
      if (!vertex_numbers[vertex])
        vertex_numbers[vertex] =
            (int)g_array_append_vals(mesh->vertices, points + vertex * axis_count, clipper->dimension)->len /
            clipper->dimension;
      g_array_append_vals(mesh->connectivity, &(int){vertex_numbers[vertex] - 1}, 1);
    }
  }
}

VisualisationMesh clipping_create_mesh(MPI_Comm comm, const OutputGrid *grid) {
  int dimension = grid->problem->space_count;
  VisualisationMesh mesh = {dimension + 1, g_array_new(FALSE, FALSE, sizeof(double)),
                            g_array_new(FALSE, FALSE, sizeof(int))};
  if (!is_root(comm)) return mesh;
  g_autoptr(GHashTable) vertex_numbers = g_hash_table_new(nullptr, nullptr);
  g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(GridEdge)),
                    corners = g_array_new(FALSE, FALSE, sizeof(int));
  GridClipper clipper = {grid, dimension, {1}, nullptr, vertex_numbers, edges, corners};
  for (int axis = 0; axis < dimension; axis++) clipper.strides[axis + 1] = clipper.strides[axis] * grid->counts[axis];
  for (int point = 0; point < clipper.strides[dimension]; point++)
    g_array_append_vals(edges, (&(GridEdge){point, point}), 1);
  g_autofree bool *inside = clipper.inside = classify_edge_points(&clipper, edges, nullptr);
  g_array_set_size(edges, 0);
  for (int origin = 0; origin < clipper.strides[dimension]; origin++) clip_cell(&clipper, origin);
  g_autofree double *points = locate_vertices(&clipper);
  append_valid_simplices(&clipper, points, &mesh);
  return mesh;
}
