#include "output/subdivision.h"

#include <math.h>

constexpr double VERTEX_KEY_SCALE = 1e11;    // coordinates relative to the axis are rounded to its reciprocal
constexpr double NEGLIGIBLE_WEIGHT = 1e-12;  // of a corner in an interpolation

// The subdivision of the reference cell into subcells whose corners are on a regular lattice.
typedef struct {
  int dimension, corner_count;
  bool simplex;
  GArray *corners;  // of int[MESH_MAX_AXES]: [subcell][corner] lattice points
} ReferenceSubdivision;

typedef struct {
  int64_t rounded[MESH_MAX_AXES];
  int index;
} VertexKey;

// The corners in VTK's order, with one bit for each axis.
static const int BOX_CORNERS[] = {0, 1, 3, 2, 4, 5, 7, 6};
// The same in PETSc's order, as [dimension - 1][is simplex][corner].
static const int PETSC_CORNERS[MESH_MAX_AXES][2][8] = {
    {{0, 1}}, {{0, 1, 3, 2}, {0, 1, 2}}, {{0, 2, 3, 1, 4, 5, 7, 6}, {0, 2, 1, 4}}};

static void append_box(ReferenceSubdivision *subdivision, const int *origin) {
  for (int corner = 0; corner < 1 << subdivision->dimension; corner++) {
    int point[MESH_MAX_AXES];
    for (int axis = 0; axis < MESH_MAX_AXES; axis++) point[axis] = origin[axis] + (BOX_CORNERS[corner] >> axis & 1);
    g_array_append_vals(subdivision->corners, point, 1);
  }
}

// Freudenthal's subdivision of the simplex y1 >= y2 >= y3: a subcell takes one step along each axis in some
// permutation. The reference coordinates are the differences of y. Two corners are swapped in odd permutations to keep
// the orientation.
static void append_simplices(ReferenceSubdivision *subdivision, const int *origin) {
  int dimension = subdivision->dimension;
  for (int permutation = 0; permutation < (dimension == 2 ? 2 : 6); permutation++) {
    int y[MESH_MAX_AXES + 1] = {origin[0], origin[1], origin[2]}, points[MESH_MAX_AXES + 1][MESH_MAX_AXES];
    bool inside = true;
    for (int corner = 0; corner <= dimension; corner++) {
      if (corner > 0) y[AXIS_PERMUTATIONS[permutation][corner - 1]]++;
      int *point = points[corner < 2 ? corner ^ (permutation % 2) : corner];
      for (int axis = 0; axis < MESH_MAX_AXES; axis++) inside &= (point[axis] = y[axis] - y[axis + 1]) >= 0;
    }
    if (inside) g_array_append_vals(subdivision->corners, points, dimension + 1);
  }
}

// The barycentric or multilinear weight of a corner of the cell at a lattice point.
static double compute_corner_weight(const ReferenceSubdivision *subdivision, int corner, const int *point,
                                    int divisions) {
  int bits = PETSC_CORNERS[subdivision->dimension - 1][subdivision->simplex][corner],
      barycentric = bits ? 0 : divisions;
  double product = 1;
  for (int axis = 0; axis < subdivision->dimension; axis++) {
    product *= (double)(bits >> axis & 1 ? point[axis] : divisions - point[axis]) / divisions;
    barycentric += bits ? (bits >> axis & 1) * point[axis] : -point[axis];
  }
  return subdivision->simplex ? (double)barycentric / divisions : product;
}

// Returns those weights as [subcell][subcell corner][cell corner].
static double *subdivide_reference_cell(ReferenceSubdivision *subdivision, int divisions) {
  for (int box = 0; box < (int)lround(pow(divisions, subdivision->dimension)); box++) {
    int origin[MESH_MAX_AXES] = {box % divisions, box / divisions % divisions, box / divisions / divisions};
    (subdivision->simplex ? append_simplices : append_box)(subdivision, origin);
  }
  guint corner_count = subdivision->corner_count;
  double *weights = g_new(double, subdivision->corners->len *corner_count);
  for (guint i = 0; i < subdivision->corners->len * corner_count; i++)
    weights[i] = compute_corner_weight(subdivision, (int)(i % corner_count),
                                       (int *)subdivision->corners->data + i / corner_count * MESH_MAX_AXES, divisions);
  return weights;
}

static guint hash_vertex(gconstpointer data) {
  const int64_t *rounded = ((const VertexKey *)data)->rounded;
  uint64_t mixed =
      ((uint64_t)rounded[0] * 0x9E3779B97F4A7C15U + (uint64_t)rounded[1]) * 0x9E3779B97F4A7C15U + (uint64_t)rounded[2];
  return (guint)(mixed * 0x9E3779B97F4A7C15U >> 32);
}

static gboolean are_vertices_equal(gconstpointer a, gconstpointer b) {
  return !memcmp(((const VertexKey *)a)->rounded, ((const VertexKey *)b)->rounded,
                 sizeof((const VertexKey *)a)->rounded);
}

// Returns the index of the vertex at `point`, and appends it if it is new. Points with the same rounded key are merged.
static int find_or_add_vertex(const Problem *problem, GHashTable *vertices, const double *point, GArray *coordinates) {
  VertexKey key = {.index = (int)g_hash_table_size(vertices)};
  for (int axis = 0; axis < problem->space_count; axis++)
    key.rounded[axis] = llround(VERTEX_KEY_SCALE * (point[axis] - problem->axes[axis].low) /
                                (problem->axes[axis].high - problem->axes[axis].low));
  const VertexKey *existing = g_hash_table_lookup(vertices, &key);
  if (existing) return existing->index;
  g_hash_table_add(vertices, g_memdup2(&key, sizeof key));
  g_array_append_vals(coordinates, point, problem->space_count);
  return key.index;
}

// Interpolating offsets from the nearest corner keeps a point on an axis-aligned face exactly on it, as data such as
// sqrt(1 - x) requires.
void interpolate_corners(int dimension, int corner_count, const double *corners, const double *weights, double *point) {
  int nearest = 0;
  for (int i = 1; i < corner_count; i++) nearest = weights[i] > weights[nearest] ? i : nearest;
  for (int axis = 0; axis < dimension; axis++) {
    double origin = corners[nearest * dimension + axis], offset = 0;
    for (int i = 0; i < corner_count; i++)
      if (fabs(weights[i]) > NEGLIGIBLE_WEIGHT) offset += weights[i] * (corners[i * dimension + axis] - origin);
    point[axis] = origin + offset;
  }
}

PetscErrorCode subdivide_cells(MPI_Comm comm, const Problem *problem, bool simplex, int cell_count,
                               const double *corners, double vertex_count, VisualisationMesh *mesh) {
  int dimension = problem->space_count, corner_count = simplex ? dimension + 1 : 1 << dimension;
  double box_count = cell_count / (simplex ? tgamma(dimension + 1) : 1);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &box_count, 1, MPI_DOUBLE, MPI_SUM, comm));
  g_autoptr(GArray) lattice = g_array_new(false, false, sizeof(int[MESH_MAX_AXES]));
  g_autofree double *weights =
      subdivide_reference_cell(&(ReferenceSubdivision){dimension, corner_count, simplex, lattice},
                               (int)fmax(round(pow(vertex_count / box_count, 1.0 / dimension)), 1));
  g_autoptr(GHashTable) vertices = g_hash_table_new_full(hash_vertex, are_vertices_equal, g_free, nullptr);
  *mesh = (VisualisationMesh){corner_count, g_array_new(false, false, sizeof(double)),
                              g_array_new(false, false, sizeof(int))};
  for (int cell = 0; cell < cell_count; cell++, corners += corner_count * dimension) {
    for (guint i = 0; i < lattice->len; i++) {
      double point[MESH_MAX_AXES];
      interpolate_corners(dimension, corner_count, corners, weights + i * corner_count, point);
      g_array_append_vals(mesh->connectivity, &(int){find_or_add_vertex(problem, vertices, point, mesh->vertices)}, 1);
    }
  }
  return 0;
}
