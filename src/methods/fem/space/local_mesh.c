// Point location by a grid of bins and Newton's method on the geometric map, and the chain rule through that map.
#include "methods/fem/space/local_mesh.h"

#include <math.h>
#include <string.h>

static constexpr int MAX_NEWTON_ITERATIONS = 20;
static constexpr double NEWTON_STEP_TOLERANCE = 1e-8;  // in reference coordinates; the remaining error is its square
static constexpr double INSIDE_TOLERANCE = 1e-12;      // in reference coordinates
static constexpr double BIN_MARGIN = 1e-8;             // pads bounding boxes, relative to the extent of the mesh

// A uniform grid over the mesh. Each bin lists the cells whose bounding boxes overlap it.
struct CellBins {
  int per_axis;
  double low[FEM_MAX_DIMENSION], high[FEM_MAX_DIMENSION], margin;
  GArray **cells;  // [count] arrays of int, or nullptr for an empty bin
  int count;
};

LocalMesh *local_mesh_create(LagrangeElement *geometry, int field_count, LagrangeElement *const *elements) {
  LocalMesh *mesh = g_new(LocalMesh, 1);
  *mesh = (LocalMesh){geometry->shape, geometry, field_count, g_memdup2(elements, field_count * sizeof *elements),
                      .offsets = g_new0(int, field_count + 1)};
  for (int field = 0; field < field_count; field++)
    mesh->offsets[field + 1] = mesh->offsets[field] + elements[field]->node_count;
  return mesh;
}

void local_mesh_allocate(LocalMesh *mesh, int cell_count) {
  mesh->cell_count = cell_count;
  mesh->corners = g_new(double, (size_t)cell_count * mesh->geometry->node_count * mesh->shape.dimension);
  mesh->materials = g_new0(int, cell_count);
  mesh->dofs = g_new(int, (size_t)cell_count * mesh->offsets[mesh->field_count]);
}

void local_mesh_destroy(LocalMesh *mesh) {
  if (!mesh) return;
  for (int bin = 0; mesh->bins && bin < mesh->bins->count; bin++)
    g_clear_pointer(&mesh->bins->cells[bin], g_array_unref);
  if (mesh->bins) g_free(mesh->bins->cells);
  for (int field = 0; field < mesh->field_count; field++) element_destroy(mesh->elements[field]);
  element_destroy(mesh->geometry);
  g_free(mesh->bins);
  g_free(mesh->elements);
  g_free(mesh->offsets);
  g_free(mesh->corners);
  g_free(mesh->dofs);
  g_free(mesh->materials);
  g_free(mesh);
}

bool local_mesh_is_axis_aligned(const LocalMesh *mesh) {
  int dimension = mesh->shape.dimension, length = mesh->geometry->node_count * dimension;
  const double *nodes = mesh->geometry->nodes;
  for (int cell = 0; cell < mesh->cell_count; cell++) {
    const double *corners = local_mesh_get_corners(mesh, cell);
    for (int i = 0; i < length; i++)
      for (int j = i % dimension; j < i; j += dimension)
        if (fabs(nodes[i] - nodes[j]) < 1 && corners[i] != corners[j]) return false;
  }
  return true;
}

static void compute_bounding_box(const double *corners, size_t count, int dimension, double *low, double *high) {
  for (int axis = 0; axis < dimension; axis++) {
    low[axis] = INFINITY, high[axis] = -INFINITY;
    for (size_t i = 0; i < count; i++) {
      low[axis] = MIN(low[axis], corners[i * dimension + axis]);
      high[axis] = MAX(high[axis], corners[i * dimension + axis]);
    }
  }
}

static int get_bin_index(const CellBins *bins, int axis, double coordinate) {
  double index = bins->per_axis * (coordinate - bins->low[axis]) / (bins->high[axis] - bins->low[axis]);
  return index > 0 ? (int)MIN(index, bins->per_axis - 1) : 0;
}

static void insert_cell(CellBins *bins, const LocalMesh *mesh, int cell) {
  double low[FEM_MAX_DIMENSION], high[FEM_MAX_DIMENSION];
  int first[FEM_MAX_DIMENSION] = {0}, last[FEM_MAX_DIMENSION] = {0};
  compute_bounding_box(local_mesh_get_corners(mesh, cell), mesh->geometry->node_count, mesh->shape.dimension, low,
                       high);
  for (int axis = 0; axis < mesh->shape.dimension; axis++) {
    first[axis] = get_bin_index(bins, axis, low[axis] - bins->margin);
    last[axis] = get_bin_index(bins, axis, high[axis] + bins->margin);
  }
  for (int k = first[2]; k <= last[2]; k++) {
    for (int j = first[1]; j <= last[1]; j++) {
      for (int i = first[0]; i <= last[0]; i++) {
        GArray **cells = &bins->cells[(k * bins->per_axis + j) * bins->per_axis + i];
        if (!*cells) *cells = g_array_new(false, false, sizeof(int));
        g_array_append_val(*cells, cell);
      }
    }
  }
}

static CellBins *create_bins(const LocalMesh *mesh) {
  int dimension = mesh->shape.dimension;
  CellBins *bins = g_new0(CellBins, 1);
  bins->per_axis = (int)ceil(pow(mesh->cell_count / (mesh->shape.simplex ? 4.0 : 1.0), 1.0 / dimension));
  bins->count = (int)lround(pow(bins->per_axis, dimension));
  bins->cells = g_new0(GArray *, bins->count);
  compute_bounding_box(mesh->corners, (size_t)mesh->cell_count * mesh->geometry->node_count, dimension, bins->low,
                       bins->high);
  for (int axis = 0; axis < dimension; axis++)
    bins->margin = fmax(bins->margin, BIN_MARGIN * (bins->high[axis] - bins->low[axis]));
  for (int cell = 0; cell < mesh->cell_count; cell++) insert_cell(bins, mesh, cell);
  return bins;
}

static bool is_in_bounding_box(const LocalMesh *mesh, int cell, const double *position) {
  double low[FEM_MAX_DIMENSION], high[FEM_MAX_DIMENSION], margin = mesh->bins->margin;
  compute_bounding_box(local_mesh_get_corners(mesh, cell), mesh->geometry->node_count, mesh->shape.dimension, low,
                       high);
  for (int axis = 0; axis < mesh->shape.dimension; axis++)
    if (!(position[axis] >= low[axis] - margin && position[axis] <= high[axis] + margin)) return false;
  return true;
}

// The distance from a face in reference coordinates, divided by the norm of its gradient, is the physical distance.
static double compute_exterior_distance(CellShape shape, const ElementJacobian *jacobian, const double *point) {
  double distance = 0;
  for (int face = 0; face < cell_shape_count_faces(shape); face++) {
    double face_distance = cell_shape_get_face_distance(shape, face, point), normal[FEM_MAX_DIMENSION];
    if (face_distance > INSIDE_TOLERANCE)
      distance = fmax(distance, face_distance / element_jacobian_get_normal(jacobian, shape, face, normal));
  }
  return distance;
}

// Solves x(r) = position by Newton's method, which takes one iteration on an affine cell.
static PointLocation invert_geometric_map(const LocalMesh *mesh, int cell, const double *position) {
  PointLocation location = {.cell = cell, .distance = INFINITY};
  cell_shape_get_centroid(mesh->shape, location.point);
  for (int iteration = 0; iteration < MAX_NEWTON_ITERATIONS; iteration++) {
    ElementJacobian jacobian =
        element_jacobian_evaluate(mesh->geometry, location.point, local_mesh_get_corners(mesh, cell));
    double change = 0;
    for (int b = 0; b < mesh->shape.dimension; b++) {
      double step = 0;
      for (int a = 0; a < mesh->shape.dimension; a++)
        step += jacobian.inverse[b][a] * (position[a] - jacobian.position[a]);
      location.point[b] += step, change += fabs(step);
    }
    if (!(change < NEWTON_STEP_TOLERANCE || mesh->shape.simplex || mesh->shape.dimension == 1)) continue;
    location.distance = compute_exterior_distance(mesh->shape, &jacobian, location.point);
    break;
  }
  return location;
}

PointLocation local_mesh_locate_point(LocalMesh *mesh, const double *position) {
  PointLocation nearest = {.cell = -1, .distance = INFINITY};
  if (mesh->cell_count == 0) return nearest;
  if (!mesh->bins) mesh->bins = create_bins(mesh);
  int bin = 0;
  for (int axis = mesh->shape.dimension - 1; axis >= 0; axis--)
    bin = bin * mesh->bins->per_axis + get_bin_index(mesh->bins, axis, position[axis]);
  const GArray *cells = mesh->bins->cells[bin];
  for (guint i = 0; cells && i < cells->len && nearest.distance > 0; i++) {
    int cell = g_array_index(cells, int, i);
    if (!is_in_bounding_box(mesh, cell, position)) continue;
    PointLocation location = invert_geometric_map(mesh, cell, position);
    if (location.distance < nearest.distance) nearest = location;
  }
  return nearest;
}

// With K the inverse Jacobian of the map x(r): u_a = K_ia u_i, and u_ab = K_ia K_jb (u_ij - x_c,ij K_kc u_k).
static void compute_chain_rule_factors(const LocalMesh *mesh, PointLocation location, int order, const int *axes,
                                       double factors[FEM_MAX_DERIVATIVES]) {
  const LagrangeElement *geometry = mesh->geometry;
  const double *corners = local_mesh_get_corners(mesh, location.cell);
  int dimension = mesh->shape.dimension;
  double table[FEM_MAX_DERIVATIVES * FEM_MAX_CORNERS];
  element_tabulate(geometry, order, location.point, table);
  ElementJacobian jacobian = element_jacobian_from_table(geometry, table, corners);
  for (int i = 0; order == 1 && i < dimension; i++) factors[1 + i] = jacobian.inverse[i][axes[0]];
  for (int pair = 0; order == 2 && pair < dimension * dimension; pair++) {
    int derivative = 1 + dimension + pair;
    factors[derivative] = jacobian.inverse[pair / dimension][axes[0]] * jacobian.inverse[pair % dimension][axes[1]];
    for (int c = 0; c < dimension; c++) {
      double curvature = 0;
      for (int corner = 0; corner < geometry->node_count; corner++)
        curvature += table[derivative * geometry->node_count + corner] * (corners[corner * dimension + c] - corners[c]);
      for (int k = 0; k < dimension; k++) factors[1 + k] -= factors[derivative] * curvature * jacobian.inverse[k][c];
    }
  }
}

void local_mesh_get_interpolation_weights(const LocalMesh *mesh, PointLocation location, int field, const double *table,
                                          int order, const int *axes, double *weights) {
  int count = mesh->elements[field]->node_count;
  double factors[FEM_MAX_DERIVATIVES] = {order == 0};
  if (order > 0) compute_chain_rule_factors(mesh, location, order, axes, factors);
  memset(weights, 0, count * sizeof *weights);
  for (int derivative = 0; derivative < cell_shape_count_derivatives(mesh->shape, order); derivative++)
    for (int node = 0; factors[derivative] != 0 && node < count; node++)
      weights[node] += factors[derivative] * table[derivative * count + node];
}
