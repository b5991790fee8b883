// The implementation of Geometry for a simplicial mesh. Its simplices and boundary faces are clipped to a cell, and
// each resulting simplex gets a collapsed (Duffy) Gauss rule.
#include <math.h>
#include <string.h>

#include "geometry/geometry_impl.h"

typedef struct {
  int count;
  double vertices[AXES + 1][AXES];
} SimplexVertices;

typedef struct {
  int opposite;  // the local index of the vertex opposite the face
  int next;      // the next boundary face of that cell, or -1
  guint64 groups;
} SimplexBoundaryFace;

typedef struct {
  Geometry base;
  int cell_count, vertices_per_cell;  // the latter is dimension + 1
  double (*vertices)[AXES];
  int *cells;        // [cell_count][vertices_per_cell]
  int *first_faces;  // [cell_count] or -1
  GArray *faces;     // of SimplexBoundaryFace
  // A spatial hash in CSR format: each bin of a uniform grid lists the cells whose bounding boxes overlap it.
  int bin_counts[AXES];
  int *bin_starts, *bin_cells;
  GArray *candidates;  // of int: the cells from the last search
  bool *is_candidate;
} Triangulation;

// Returns the simplex of `cell`, or its face opposite the local vertex `omitted` unless that is -1.
static SimplexVertices get_simplex(const Triangulation *mesh, int cell, int omitted) {
  SimplexVertices simplex = {};
  for (int k = 0; k < mesh->vertices_per_cell; k++) {
    if (k != omitted)
      memcpy(simplex.vertices[simplex.count++], mesh->vertices[mesh->cells[cell * mesh->vertices_per_cell + k]],
             sizeof(double[AXES]));
  }
  return simplex;
}

static CellBox compute_bounding_box(const SimplexVertices *simplex) {
  CellBox box;
  for (int axis = 0; axis < AXES; axis++) {
    box.low[axis] = box.high[axis] = simplex->vertices[0][axis];
    for (int k = 1; k < simplex->count; k++) {
      box.low[axis] = fmin(box.low[axis], simplex->vertices[k][axis]);
      box.high[axis] = fmax(box.high[axis], simplex->vertices[k][axis]);
    }
  }
  return box;
}

// Sets `edges` to the vectors from the first vertex to the others, completed by unit vectors along the remaining axes.
static void compute_edges(const SimplexVertices *simplex, double edges[AXES][AXES]) {
  for (int k = 0; k < AXES; k++) {
    for (int axis = 0; axis < AXES; axis++)
      edges[k][axis] = k + 1 < simplex->count ? simplex->vertices[k + 1][axis] - simplex->vertices[0][axis] : k == axis;
  }
}

// Computes the gradients of the barycentric coordinates. Each is an inward normal of the face opposite its vertex.
static void compute_barycentric_gradients(const SimplexVertices *simplex, double gradients[AXES + 1][AXES]) {
  double edges[AXES][AXES];
  compute_edges(simplex, edges);
  for (int k = 0; k < AXES; k++) compute_cross_product(edges[(k + 1) % AXES], edges[(k + 2) % AXES], gradients[k + 1]);
  const double determinant = compute_dot_product(edges[0], gradients[1]);
  for (int axis = 0; axis < AXES; axis++) {
    gradients[0][axis] = 0;
    for (int k = 1; k < simplex->count; k++) gradients[0][axis] -= gradients[k][axis] /= determinant;
  }
}

// Point location

static int find_axis_bin(const Triangulation *mesh, int axis, double coordinate) {
  const CellBox *box = &mesh->base.box;
  const double scaled = (coordinate - box->low[axis]) / (box->high[axis] - box->low[axis]) * mesh->bin_counts[axis];
  return scaled > 0 ? (int)fmin(scaled, mesh->bin_counts[axis] - 1) : 0;
}

// Sets `bins` to the indices of the bins that overlap `box`.
static void list_bins(const Triangulation *mesh, const CellBox *box, GArray *bins) {
  int first[AXES], last[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    first[axis] = find_axis_bin(mesh, axis, box->low[axis] - mesh->base.tolerance[axis]);
    last[axis] = find_axis_bin(mesh, axis, box->high[axis] + mesh->base.tolerance[axis]);
  }
  g_array_set_size(bins, 0);
  for (int i = first[0]; i <= last[0]; i++) {
    for (int j = first[1]; j <= last[1]; j++) {
      for (int k = first[2]; k <= last[2]; k++)
        g_array_append_vals(bins, &(int){(i * mesh->bin_counts[1] + j) * mesh->bin_counts[2] + k}, 1);
    }
  }
}

// There are about two cells per bin. The first pass counts the entries of each bin, and the second stores them.
static void fill_bins(Triangulation *mesh) {
  int total = 1;
  for (int axis = 0; axis < AXES; axis++)
    total *= mesh->bin_counts[axis] =
        axis < mesh->base.dimension ? 1 + (int)pow(mesh->cell_count / 2.0, 1.0 / mesh->base.dimension) : 1;
  g_autoptr(GArray) bins = g_array_new(false, false, sizeof(int));
  int *starts = mesh->bin_starts = g_new0(int, total + 2);
  for (int pass = 0; pass < 2; pass++) {
    for (int cell = 0; cell < mesh->cell_count; cell++) {
      const SimplexVertices simplex = get_simplex(mesh, cell, -1);
      const CellBox box = compute_bounding_box(&simplex);
      list_bins(mesh, &box, bins);
      for (guint i = 0; i < bins->len; i++) {
        const int bin = g_array_index(bins, int, i);
        if (pass) mesh->bin_cells[starts[bin + 1]] = cell;
        starts[bin + 2 - pass]++;
      }
    }
    for (int bin = 0; !pass && bin < total; bin++) starts[bin + 2] += starts[bin + 1];
    if (!pass) mesh->bin_cells = g_new(int, starts[total + 1]);
  }
}

// Sets mesh->candidates to the cells that may intersect `box`.
static void find_candidates(Triangulation *mesh, const CellBox *box) {
  g_autoptr(GArray) bins = g_array_new(false, false, sizeof(int));
  list_bins(mesh, box, bins);
  g_array_set_size(mesh->candidates, 0);
  for (guint i = 0; i < bins->len; i++) {
    const int *range = &mesh->bin_starts[g_array_index(bins, int, i)];
    for (const int *cell = &mesh->bin_cells[range[0]]; cell < &mesh->bin_cells[range[1]]; cell++) {
      if (!mesh->is_candidate[*cell]) g_array_append_vals(mesh->candidates, cell, 1);
      mesh->is_candidate[*cell] = true;
    }
  }
  for (guint i = 0; i < mesh->candidates->len; i++) mesh->is_candidate[g_array_index(mesh->candidates, int, i)] = false;
}

static bool cell_contains_point(const Triangulation *mesh, int cell, const double position[AXES]) {
  const SimplexVertices simplex = get_simplex(mesh, cell, -1);
  double gradients[AXES + 1][AXES];
  compute_barycentric_gradients(&simplex, gradients);
  for (int k = 0; k < simplex.count; k++) {
    double coordinate = 1;
    for (int axis = 0; axis < AXES; axis++)
      coordinate += gradients[k][axis] * (position[axis] - simplex.vertices[k][axis]) +
                    fabs(gradients[k][axis]) * mesh->base.tolerance[axis];
    if (!(coordinate >= 0)) return false;
  }
  return true;
}

static bool mesh_contains_point(const Triangulation *mesh, const double position[AXES]) {
  int bin = 0;
  for (int axis = 0; axis < AXES; axis++)
    bin = bin * mesh->bin_counts[axis] + find_axis_bin(mesh, axis, position[axis]);
  for (int i = mesh->bin_starts[bin]; i < mesh->bin_starts[bin + 1]; i++) {
    if (cell_contains_point(mesh, mesh->bin_cells[i], position)) return true;
  }
  return false;
}

static void locate_points(Geometry *geometry, int count, const double *const *coordinates, bool *inside) {
  for (int i = 0; i < count; i++) {
    double position[AXES] = {};
    for (int axis = 0; axis < geometry->dimension; axis++) position[axis] = coordinates[axis][i];
    inside[i] = mesh_contains_point((Triangulation *)geometry, position);
  }
}

// Clipping

// The Duffy transformation: for each vertex in turn, x becomes (1 - s) x + s vertex. `point` supplies the normal and
// the groups.
static void add_collapsed_rule(const SimplexVertices *simplex, const CutRuleBuilder *rule, CutPoint point) {
  double edges[AXES][AXES], normal[AXES];
  compute_edges(simplex, edges);
  compute_cross_product(edges[0], edges[1], normal);
  const double jacobians[] = {1, sqrt(compute_dot_product(edges[0], edges[0])),
                              sqrt(compute_dot_product(normal, normal)), fabs(compute_dot_product(normal, edges[2]))};
  int total = jacobians[simplex->count - 1] > 0;
  for (int k = 1; k < simplex->count; k++) total *= rule->count;
  for (int i = 0; i < total; i++) {
    memcpy(point.position, simplex->vertices[0], sizeof point.position);
    point.weight = jacobians[simplex->count - 1];
    for (int k = 1, rest = i; k < simplex->count; k++, rest /= rule->count) {
      const double node = rule->nodes[rest % rule->count];
      for (int axis = 0; axis < AXES; axis++)
        point.position[axis] += node * (simplex->vertices[k][axis] - point.position[axis]);
      point.weight *= rule->weights[rest % rule->count] * pow(1 - node, k - 1);
    }
    g_array_append_val(rule->points, point);
  }
}

typedef struct {
  const Geometry *geometry;
  CellBox cell;
  double rounding_factor;      // times the geometry's rounding: a vertex this close to a plane lies on it
  const CutRuleBuilder *rule;  // nullptr to test only for a nonempty intersection
  CutPoint point;              // the normal and the groups of a boundary face
} SimplexClipper;

// Clips `simplex` by the planes of the cell's sides from `side` on, by splitting it at each edge that crosses one.
// Returns whether the intersection is nonempty.
static bool clip_simplex(const SimplexClipper *clipper, const SimplexVertices *simplex, int side) {
  if (side == 2 * clipper->geometry->dimension) {
    if (clipper->rule) add_collapsed_rule(simplex, clipper->rule, clipper->point);
    return true;
  }
  const int axis = side / 2;
  const double plane = (side % 2 ? clipper->cell.high : clipper->cell.low)[axis], outwards = side % 2 ? 1 : -1;
  const double rounding = clipper->rounding_factor * clipper->geometry->rounding[axis];
  int in = -1, out = -1;
  for (int k = 0; k < simplex->count; k++) {
    const double distance = outwards * (simplex->vertices[k][axis] - plane);
    if (fabs(distance) > rounding) *(distance > 0 ? &out : &in) = k;
  }
  if (in < 0) return out < 0 && outwards * clipper->point.normal[axis] > 0 && clip_simplex(clipper, simplex, side + 1);
  if (out < 0) return clip_simplex(clipper, simplex, side + 1);
  const double *from = simplex->vertices[in], *to = simplex->vertices[out];
  SimplexVertices inner = *simplex, outer = *simplex;
  for (int k = 0; k < AXES; k++) {
    const double crossing = from[k] + (plane - from[axis]) / (to[axis] - from[axis]) * (to[k] - from[k]);
    inner.vertices[out][k] = outer.vertices[in][k] = k == axis ? plane : crossing;
  }
  const bool has_inner = clip_simplex(clipper, &inner, side);
  return clip_simplex(clipper, &outer, side) || has_inner;
}

static bool clip_faces(Triangulation *mesh, SimplexClipper clipper) {
  bool any = false;
  find_candidates(mesh, &clipper.cell);
  for (guint i = 0; i < mesh->candidates->len; i++) {
    const int cell = g_array_index(mesh->candidates, int, i);
    for (int face_index = mesh->first_faces[cell]; face_index >= 0;) {
      const SimplexBoundaryFace *face = &g_array_index(mesh->faces, SimplexBoundaryFace, face_index);
      const SimplexVertices whole = get_simplex(mesh, cell, -1), facet = get_simplex(mesh, cell, face->opposite);
      double gradients[AXES + 1][AXES];
      compute_barycentric_gradients(&whole, gradients);
      for (int axis = 0; axis < AXES; axis++) clipper.point.normal[axis] = 0 - gradients[face->opposite][axis];
      normalise_vector(clipper.point.normal);
      clipper.point.groups = face->groups;
      any |= clip_simplex(&clipper, &facet, 0);
      face_index = face->next;
    }
  }
  return any;
}

static CellKind classify_cell(Geometry *geometry, const CellBox *cell) {
  Triangulation *mesh = (Triangulation *)geometry;
  if (clip_faces(mesh, (SimplexClipper){.geometry = geometry, .cell = cell_box_get_interior(geometry, cell)}))
    return CELL_CUT;
  double centre[AXES];
  cell_box_get_centre(cell, centre);
  return mesh_contains_point(mesh, centre) ? CELL_INSIDE : CELL_OUTSIDE;
}

static void append_cut_volume_rule(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule) {
  Triangulation *mesh = (Triangulation *)geometry;
  find_candidates(mesh, cell);
  for (guint i = 0; i < mesh->candidates->len; i++) {
    const SimplexVertices simplex = get_simplex(mesh, g_array_index(mesh->candidates, int, i), -1);
    clip_simplex(&(SimplexClipper){.geometry = geometry, .cell = *cell, .rounding_factor = 1, .rule = rule}, &simplex,
                 0);
  }
}

static void append_boundary_rule(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule) {
  clip_faces((Triangulation *)geometry,
             (SimplexClipper){.geometry = geometry, .cell = *cell, .rounding_factor = 1, .rule = rule});
}

// Topology: the faces and ridges that cells share are matched by sorting.

typedef struct {
  int vertices[AXES];  // ascending, then -1
  int owner;           // a cell, or -1 - i for face i of the input
  int omitted[2];
} SharedSubsimplex;

static SharedSubsimplex make_subsimplex(const int *vertices, int count, int owner, int first_omitted,
                                        int second_omitted) {
  SharedSubsimplex subsimplex = {{-1, -1, -1}, owner, {first_omitted, second_omitted}};
  for (int k = 0, length = 0; k < count; k++) {
    if (k == first_omitted || k == second_omitted) continue;
    int index = length++;
    for (; index > 0 && subsimplex.vertices[index - 1] > vertices[k]; index--)
      subsimplex.vertices[index] = subsimplex.vertices[index - 1];
    subsimplex.vertices[index] = vertices[k];
  }
  return subsimplex;
}

static int compare_subsimplices(gconstpointer a, gconstpointer b) { return memcmp(a, b, sizeof(int[AXES])); }

// Returns the number of consecutive entries from `first` on that have the same vertices.
static guint count_equal_entries(const GArray *list, guint first) {
  guint end = first;
  while (end < list->len && !compare_subsimplices(&g_array_index(list, SharedSubsimplex, first),
                                                  &g_array_index(list, SharedSubsimplex, end)))
    end++;
  return end - first;
}

static void find_boundary(Triangulation *mesh, const Simplices *input) {
  const int corners = mesh->vertices_per_cell;
  g_autoptr(GArray) list = g_array_new(false, false, sizeof(SharedSubsimplex));
  for (int i = 0; i < mesh->cell_count * corners; i++) {
    const SharedSubsimplex face = make_subsimplex(&mesh->cells[i - i % corners], corners, i / corners, i % corners, -1);
    g_array_append_val(list, face);
  }
  for (int i = 0; i < input->face_count; i++) {
    const SharedSubsimplex face =
        make_subsimplex(&input->faces[i * input->dimension], input->dimension, -1 - i, -1, -1);
    g_array_append_val(list, face);
  }
  g_array_sort(list, compare_subsimplices);  // stable, so the faces of cells precede those of the input
  for (guint first = 0, length; first < list->len; first += length) {
    const SharedSubsimplex *matches = &g_array_index(list, SharedSubsimplex, first);
    length = count_equal_entries(list, first);
    if (matches[0].owner < 0 || (length > 1 && matches[1].owner >= 0)) continue;
    SimplexBoundaryFace face = {matches->omitted[0], mesh->first_faces[matches->owner], 0};
    for (guint k = 1; k < length; k++) face.groups |= input->groups[-1 - matches[k].owner];
    mesh->first_faces[matches->owner] = (int)mesh->faces->len;
    g_array_append_val(mesh->faces, face);
  }
}

// A ridge is a vertex in 2-D and an edge in 3-D. Its interior angle is the sum of the dihedral angles of its cells.
static void measure_ridge(const Triangulation *mesh, const SharedSubsimplex *matches, guint length, GArray *corners) {
  ReentrantCorner corner = {{}, 0};
  for (guint i = 0; i < length; i++) {
    const SimplexVertices simplex = get_simplex(mesh, matches[i].owner, -1);
    double gradients[AXES + 1][AXES], normal[AXES];
    compute_barycentric_gradients(&simplex, gradients);
    const double *a = gradients[matches[i].omitted[0]], *b = gradients[matches[i].omitted[1]];
    compute_cross_product(a, b, normal);
    corner.angle += atan2(sqrt(compute_dot_product(normal, normal)), -compute_dot_product(a, b));
  }
  bool on_boundary = false;
  for (guint i = 0; i < length; i++) {
    for (int face_index = mesh->first_faces[matches[i].owner]; face_index >= 0;) {
      const SimplexBoundaryFace *face = &g_array_index(mesh->faces, SimplexBoundaryFace, face_index);
      on_boundary |= face->opposite == matches[i].omitted[0] || face->opposite == matches[i].omitted[1];
      face_index = face->next;
    }
  }
  const int count = mesh->vertices_per_cell - 2;
  for (int i = 0; i < count * AXES; i++)
    corner.position[i % AXES] += mesh->vertices[matches->vertices[i / AXES]][i % AXES] / count;
  if (on_boundary && corner.angle > G_PI + MIN_REENTRANT_EXCESS) g_array_append_val(corners, corner);
}

static void find_corners(Geometry *geometry, GArray *corners) {
  const Triangulation *mesh = (Triangulation *)geometry;
  const int count = mesh->vertices_per_cell;
  g_autoptr(GArray) list = g_array_new(false, false, sizeof(SharedSubsimplex));
  for (int cell = 0; cell < mesh->cell_count; cell++) {
    for (int pair = 0; pair < count * count; pair++) {
      if (pair / count >= pair % count) continue;
      const SharedSubsimplex ridge =
          make_subsimplex(&mesh->cells[cell * count], count, cell, pair / count, pair % count);
      g_array_append_val(list, ridge);
    }
  }
  g_array_sort(list, compare_subsimplices);
  for (guint first = 0, length; first < list->len; first += length) {
    length = count_equal_entries(list, first);
    measure_ridge(mesh, &g_array_index(list, SharedSubsimplex, first), length, corners);
  }
}

static void destroy_triangulation(Geometry *geometry) {
  Triangulation *mesh = (Triangulation *)geometry;
  void *arrays[] = {mesh->vertices,   mesh->cells,     mesh->first_faces,
                    mesh->bin_starts, mesh->bin_cells, mesh->is_candidate};
  for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) g_free(arrays[i]);
  g_array_unref(mesh->faces);
  g_array_unref(mesh->candidates);
  g_free(mesh);
}

static const GeometryOperations SIMPLICIAL_OPERATIONS = {locate_points,        classify_cell, append_cut_volume_rule,
                                                         append_boundary_rule, find_corners,  destroy_triangulation};

Geometry *geometry_create_simplicial(const Simplices *simplices) {
  const int dimension = simplices->dimension, cells = simplices->cell_count;
  Triangulation *mesh = g_new(Triangulation, 1);
  *mesh = (Triangulation){.cell_count = cells,
                          .vertices_per_cell = dimension + 1,
                          .vertices = g_malloc0_n(simplices->vertex_count, sizeof(double[AXES])),
                          .cells = g_memdup2(simplices->cells, sizeof(int) * cells * (dimension + 1)),
                          .first_faces = g_new(int, cells),
                          .faces = g_array_new(false, false, sizeof(SimplexBoundaryFace)),
                          .candidates = g_array_new(false, false, sizeof(int)),
                          .is_candidate = g_new0(bool, cells)};
  double low[AXES] = {INFINITY, INFINITY, INFINITY}, high[AXES] = {-INFINITY, -INFINITY, -INFINITY};
  for (int i = 0; i < simplices->vertex_count * dimension; i++) {
    const int axis = i % dimension;
    const double coordinate = mesh->vertices[i / dimension][axis] = simplices->vertices[i];
    low[axis] = fmin(low[axis], coordinate), high[axis] = fmax(high[axis], coordinate);
  }
  for (int cell = 0; cell < cells; cell++) mesh->first_faces[cell] = -1;
  mesh->base = geometry_make_base(&SIMPLICIAL_OPERATIONS, dimension, low, high);
  find_boundary(mesh, simplices);
  fill_bins(mesh);
  return &mesh->base;
}
