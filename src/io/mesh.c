#include "io/mesh.h"

#include "io/gmsh.h"
#include "problem/domain.h"

static guint64 get_group_bit(const Problem *problem, const char *name) {
  for (int group = 0; problem->mesh_groups[group]; group++)
    if (g_str_equal(problem->mesh_groups[group], name)) return (guint64)1 << group;
  return 0;
}

static bool are_valid_indices(const GArray *indices, int end) {
  for (guint i = 0; i < indices->len; i++)
    if (!(array_get_doubles(indices)[i] >= 0 && array_get_doubles(indices)[i] < end)) return false;
  return true;
}

// Partition refinement: every material with cells in the group is split into those cells and the rest.
static void add_cell_group(DomainMesh *mesh, const GArray *cells, guint64 bit) {
  guint material_count = mesh->material_groups->len;
  g_autofree int *new_materials = g_new0(int, material_count);
  for (guint i = 0; i < cells->len; i++) {
    int *material = &mesh->materials[(int)array_get_doubles(cells)[i]];
    if ((guint)*material >= material_count) continue;
    if (!new_materials[*material]) {
      guint64 groups = g_array_index(mesh->material_groups, guint64, *material) | bit;
      new_materials[*material] = (int)mesh->material_groups->len;
      g_array_append_val(mesh->material_groups, groups);
    }
    *material = new_materials[*material];
  }
}

static void add_face_group(DomainMesh *mesh, const GArray *corners, guint64 bit) {
  for (guint i = 0; bit && i < corners->len; i++) {
    g_array_append_vals(mesh->faces, &(int){(int)array_get_doubles(corners)[i]}, 1);
    if ((i + 1) % mesh->face_corner_count == 0) g_array_append_val(mesh->face_groups, bit);
  }
}

typedef struct {
  guint64 cell_groups, face_groups;
  GString *names;  // of all groups in the mesh, for error messages
} MeshGroupMasks;

static bool add_groups(DomainMesh *mesh, const Attachments *attachments, const Problem *problem,
                       MeshGroupMasks *groups) {
  for (guint i = 0; i < attachments->names->len; i++) {
    const char *name = attachments->names->pdata[i];
    bool is_cell_group = g_str_has_prefix(name, GMSH_GROUP_CELLS);
    const GArray *members = attachments->arrays->pdata[i];
    if (members->len == 0 || (!is_cell_group && !g_str_has_prefix(name, GMSH_GROUP_FACES))) continue;
    name += strlen(is_cell_group ? GMSH_GROUP_CELLS : GMSH_GROUP_FACES);
    if (!are_valid_indices(members, is_cell_group ? mesh->cell_count : mesh->vertex_count)) return false;
    (is_cell_group ? add_cell_group : add_face_group)(mesh, members, get_group_bit(problem, name));
    *(is_cell_group ? &groups->cell_groups : &groups->face_groups) |= get_group_bit(problem, name);
    g_string_append_printf(groups->names, "%s'%s'", groups->names->len ? ", " : "", name);
  }
  return true;
}

typedef struct {
  guint64 inside;     // the groups that are arguments of inside()
  guint64 selectors;  // the groups that select boundary faces
} MeshGroupUsage;

static void collect_group_usage(const Problem *problem, int count, const Term *terms, MeshGroupUsage *usage) {
  for (const Term *term = terms; term < terms + count; term++) {
    usage->inside |= domain_get_used_groups(problem, term->unexpanded);
    if (term->where != EXPR_NONE) usage->selectors |= domain_get_used_groups(problem, term->where);
  }
}

// A group of cells that is used as faces, or the reverse, would be silently empty. The exception is that a -boundary,
// but not an integral, may select the outer faces of a material.
static bool check_groups(const Problem *problem, const MeshGroupMasks *groups, Error *error) {
  MeshGroupUsage usage = {};
  collect_group_usage(problem, problem->term_count, problem->terms, &usage);
  if (problem->has_materials) usage.selectors = 0;
  for (int i = 0; i < problem->reduction_count; i++)
    collect_group_usage(problem, problem->reductions[i].term_count, problem->reductions[i].terms, &usage);
  for (const Report *report = problem->reports; report < problem->reports + problem->report_count; report++)
    for (int i = 0; i < report->rows * report->columns; i++)
      usage.inside |= domain_get_used_groups(problem, report->components[i]);
  for (char **name = problem->mesh_groups; *name; name++) {
    guint64 bit = get_group_bit(problem, *name);
    if (!(bit & (groups->cell_groups | groups->face_groups)))
      return error_set(error, "the mesh has no physical group named '%s'; it has %s", *name,
                       groups->names->len ? groups->names->str : "no cells or faces in any named group");
    if (bit & usage.inside & ~groups->cell_groups)
      return error_set(error, "inside(%s) needs a group of cells, and this is one of faces", *name);
    if (bit & usage.selectors & ~groups->face_groups)
      return error_set(error, "'%s' selects no face, since it is a group of cells; inside(%s) is 1 in those cells",
                       *name, *name);
  }
  return true;
}

static bool read_cells(DomainMesh *mesh, const Attachments *attachments) {
  const GArray *shape = attachments_find(attachments, GMSH_SHAPE), *cells = attachments_find(attachments, GMSH_CELLS);
  const GArray *vertices = attachments_find(attachments, GMSH_VERTICES);
  if (!shape || shape->len != 2 || !cells || !vertices) return false;
  mesh->simplex = mesh->dimension > 1 && array_get_doubles(shape)[0] == mesh->dimension + 1;
  mesh->corner_count = mesh->simplex ? mesh->dimension + 1 : 1 << mesh->dimension;
  mesh->face_corner_count = mesh->simplex ? mesh->dimension : mesh->corner_count / 2;
  mesh->vertex_count = (int)vertices->len / mesh->dimension, mesh->cell_count = (int)cells->len / mesh->corner_count;
  mesh->vertices = array_get_doubles(vertices);
  mesh->cells = g_new(int, cells->len), mesh->materials = g_new0(int, mesh->cell_count);
  for (guint i = 0; i < cells->len; i++) mesh->cells[i] = (int)array_get_doubles(cells)[i];
  return are_valid_indices(cells, mesh->vertex_count);
}

DomainMesh *domain_mesh_create(const Attachments *attachments, const Problem *problem, Error *error) {
  DomainMesh *mesh = g_new(DomainMesh, 1);
  g_autoptr(GString) names = g_string_new(nullptr);
  MeshGroupMasks groups = {.names = names};
  *mesh = (DomainMesh){
      problem->space_count, .material_groups = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(guint64)), 1),
      .faces = g_array_new(FALSE, FALSE, sizeof(int)), .face_groups = g_array_new(FALSE, FALSE, sizeof(guint64))};
  bool is_valid = read_cells(mesh, attachments) && add_groups(mesh, attachments, problem, &groups);
  if (is_valid ? check_groups(problem, &groups, error) : error_set(error, "the stored mesh is damaged")) return mesh;
  domain_mesh_destroy(mesh);
  return nullptr;
}

void domain_mesh_destroy(DomainMesh *mesh) {
  if (!mesh) return;
  g_array_unref(mesh->material_groups);
  g_array_unref(mesh->faces);
  g_array_unref(mesh->face_groups);
  g_free(mesh->cells);
  g_free(mesh->materials);
  g_free(mesh);
}

// Appends a triangulation of a cell or a face, with `apex` added to every simplex unless it is negative. It conforms
// across cells, because every quadrilateral is split at its lowest vertex index, and a hexahedron into cones from its
// lowest vertex over the faces that do not contain it.
static void triangulate_cell(int dimension, int count, const int *corners, int apex, GArray *simplices) {
  static const int HEXAHEDRON_FACES[6][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}, {0, 3, 5, 4},
                                             {2, 1, 7, 6}, {3, 2, 6, 5}, {0, 4, 7, 1}};
  int lowest = 0;
  for (int i = 1; i < count; i++) lowest = corners[i] < corners[lowest] ? i : lowest;
  if (count == dimension + 1) {
    g_array_append_vals(simplices, corners, count);
    if (apex >= 0) g_array_append_val(simplices, apex);
    return;
  }
  for (int half = 1; dimension == 2 && half <= 2; half++) {
    int triangle[3] = {corners[lowest], corners[(lowest + half) % 4], corners[(lowest + half + 1) % 4]};
    triangulate_cell(2, 3, triangle, apex, simplices);
  }
  for (int side = 0; dimension == 3 && side < 6; side++) {
    int quadrilateral[4];
    bool has_lowest = false;
    for (int i = 0; i < 4; i++)
      quadrilateral[i] = corners[HEXAHEDRON_FACES[side][i]], has_lowest |= HEXAHEDRON_FACES[side][i] == lowest;
    if (!has_lowest) triangulate_cell(2, 4, quadrilateral, corners[lowest], simplices);
  }
}

Geometry *domain_mesh_create_geometry(const DomainMesh *mesh, int material) {
  g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(int)), faces = g_array_new(FALSE, FALSE, sizeof(int));
  g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(guint64));
  int dimension = mesh->dimension;
  for (size_t cell = 0; cell < (size_t)mesh->cell_count; cell++)
    if (material < 0 || mesh->materials[cell] == material)
      triangulate_cell(dimension, mesh->corner_count, mesh->cells + cell * mesh->corner_count, -1, cells);
  if (cells->len == 0) return nullptr;
  for (guint face = 0; material < 0 && face < mesh->face_groups->len; face++) {
    triangulate_cell(dimension - 1, mesh->face_corner_count,
                     &g_array_index(mesh->faces, int, face * mesh->face_corner_count), -1, faces);
    while (groups->len * dimension < faces->len)
      g_array_append_val(groups, g_array_index(mesh->face_groups, guint64, face));
  }
  return geometry_create_simplicial(&(Simplices){dimension, mesh->vertex_count, (int)cells->len / (dimension + 1),
                                                 (int)groups->len, mesh->vertices, (int *)(void *)cells->data,
                                                 (int *)(void *)faces->data, (guint64 *)(void *)groups->data});
}
