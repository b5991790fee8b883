#include "io/gmsh.h"

#include "io/text.h"
#include "parallel/broadcast.h"
#include "problem/domain.h"

#define CHECK_INPUT(condition, ...) PetscCheck(condition, PETSC_COMM_SELF, PETSC_ERR_USER_INPUT, __VA_ARGS__)

constexpr size_t MAX_PHYSICAL_NAMES_OFFSET = 1 << 20;  // in bytes; the names precede the nodes in the file

typedef struct {
  const char *path;
  const Problem *problem;
  Attachments *attachments;
  DM dm;
  PetscInt dimension, first_vertex;
  int *vertex_numbers;  // one-based; 0 for a vertex that is in no cell, such as the centre of an arc
} GmshReader;

PetscErrorCode plex_get_vertices(DM dm, PetscInt point, int *count, PetscInt vertices[MESH_MAX_CORNERS]) {
  PetscInt first, end, size, *closure = nullptr;
  PetscCall(DMPlexGetDepthStratum(dm, 0, &first, &end));
  PetscCall(DMPlexGetTransitiveClosure(dm, point, PETSC_TRUE, &size, &closure));
  *count = 0;
  for (PetscInt i = 0; i < size; i++)
    if (closure[2 * i] >= first && closure[2 * i] < end) vertices[(*count)++] = closure[2 * i];
  return DMPlexRestoreTransitiveClosure(dm, point, PETSC_TRUE, &size, &closure);
}

// PETSc has no API, only options, to keep the physical names and multiple groups per face.
static PetscErrorCode create_plex(void *data) {
  GmshReader *reader = data;
  PetscOptions options;
  PetscCall(PetscOptionsCreate(&options));
  PetscCall(PetscOptionsInsertString(options, "-dm_plex_gmsh_use_regions -dm_plex_gmsh_multiple_tags"));
  PetscCall(PetscOptionsPush(options));
  PetscErrorCode code = DMPlexCreateGmshFromFile(PETSC_COMM_SELF, reader->path, PETSC_TRUE, &reader->dm);
  PetscCall(PetscOptionsPop());
  PetscCall(PetscOptionsDestroy(&options));
  return code;
}

static PetscErrorCode append_corners(const GmshReader *reader, PetscInt point, GArray *array) {
  PetscInt vertices[MESH_MAX_CORNERS];
  int count = 0;
  PetscCall(plex_get_vertices(reader->dm, point, &count, vertices));
  for (int i = 0; i < count; i++)
    g_array_append_vals(array, &(double){reader->vertex_numbers[vertices[i] - reader->first_vertex] - 1}, 1);
  return 0;
}

static PetscErrorCode number_vertices(GmshReader *reader) {
  PetscInt end, size;
  PetscCall(DMPlexGetDepthStratum(reader->dm, 0, &reader->first_vertex, &end));
  reader->vertex_numbers = g_new0(int, end - reader->first_vertex);
  for (PetscInt vertex = reader->first_vertex, count = 0; vertex < end; vertex++) {
    PetscCall(DMPlexGetSupportSize(reader->dm, vertex, &size));
    if (size > 0) reader->vertex_numbers[vertex - reader->first_vertex] = (int)++count;
  }
  return 0;
}

static PetscErrorCode read_cells(const GmshReader *reader) {
  PetscInt dimension = reader->dimension, space_dimension, end;
  DMPolytopeType first, type;
  PetscCall(DMGetCoordinateDim(reader->dm, &space_dimension));
  PetscCall(DMPlexGetHeightStratum(reader->dm, 0, nullptr, &end));
  CHECK_INPUT(dimension == reader->problem->space_count && space_dimension == dimension && end > 0,
              "the mesh has dimension %d, and the -domain has %d axes", (int)dimension, reader->problem->space_count);
  PetscCall(DMPlexGetCellType(reader->dm, 0, &first));
  bool simplex = first == DM_POLYTOPE_TRIANGLE || first == DM_POLYTOPE_TETRAHEDRON;
  double shape[2] = {simplex ? dimension + 1 : 1 << dimension, simplex ? dimension : 1 << (dimension - 1)};
  g_array_append_vals(attachments_add(reader->attachments, GMSH_SHAPE), shape, 2);
  GArray *cells = attachments_add(reader->attachments, GMSH_CELLS);
  for (PetscInt cell = 0; cell < end; cell++) {
    PetscCall(DMPlexGetCellType(reader->dm, cell, &type));
    CHECK_INPUT(type == first && DMPolytopeTypeGetNumVertices(type) == shape[0],
                "the cells must be all triangles, quadrilaterals, tetrahedra or hexahedra");
    PetscCall(append_corners(reader, cell, cells));
  }
  return 0;
}

static PetscErrorCode read_vertices(GmshReader *reader) {
  PetscInt end, size;
  Vec vector, periodic_coordinates;
  const double *coordinates;
  PetscCall(DMPlexGetDepthStratum(reader->dm, 0, nullptr, &end));
  PetscCall(DMGetCoordinatesLocal(reader->dm, &vector));
  PetscCall(DMGetCellCoordinatesLocal(reader->dm, &periodic_coordinates));
  PetscCall(VecGetSize(vector, &size));
  CHECK_INPUT(!periodic_coordinates && size == (end - reader->first_vertex) * reader->dimension,
              "curved and periodic meshes are not supported; write one of order 1");
  PetscCall(VecGetArrayRead(vector, &coordinates));
  GArray *vertices = attachments_add(reader->attachments, GMSH_VERTICES);
  for (PetscInt i = 0; i < size; i++) {
    const Axis *axis = &reader->problem->axes[i % reader->dimension];
    double coordinate = coordinates[i];
    if (!reader->vertex_numbers[i / reader->dimension]) continue;
    CHECK_INPUT(axis_clamp_coordinate(axis, &coordinate),
                "the mesh reaches %s = %.12g, outside the -domain's %.12g..%.12g", axis->name, coordinate, axis->low,
                axis->high);
    g_array_append_val(vertices, coordinate);
  }
  return VecRestoreArrayRead(vector, &coordinates);
}

static PetscErrorCode read_physical_group(const GmshReader *reader, const char *name, PetscInt height) {
  DMLabel label;
  PetscInt first, end, value;
  PetscCall(DMGetLabel(reader->dm, name, &label));
  if (!label || height < 0 || height > 1) return 0;
  GArray *array = attachments_add(reader->attachments, "%s%s", height ? GMSH_GROUP_FACES : GMSH_GROUP_CELLS, name);
  PetscCall(DMPlexGetHeightStratum(reader->dm, height, &first, &end));
  for (PetscInt point = first; point < end; point++) {
    PetscCall(DMLabelGetValue(label, point, &value));
    if (reader->dimension == height && !reader->vertex_numbers[point - reader->first_vertex]) continue;
    if (value >= 0 && height) PetscCall(append_corners(reader, point, array));
    if (value >= 0 && !height) g_array_append_vals(array, &(double){point}, 1);
  }
  return 0;
}

// PETSc 3.18 merges physical groups of different dimensions that have the same tag, so the dimension of each name is
// read from the file's $PhysicalNames section, which is text even in a binary file.
static PetscErrorCode read_physical_groups(const GmshReader *reader) {
  g_autoptr(GMappedFile) file = g_mapped_file_new(reader->path, FALSE, nullptr);
  CHECK_INPUT(file, "it is not a regular file");
  g_autoptr(GRegex) line = g_regex_new("^([0-3]) +\\d+ +\"(.*)\"", G_REGEX_RAW | G_REGEX_MULTILINE, 0, nullptr);
  g_autoptr(GMatchInfo) match = nullptr;
  g_regex_match_full(line, g_mapped_file_get_contents(file),
                     (gssize)MIN(g_mapped_file_get_length(file), MAX_PHYSICAL_NAMES_OFFSET), 0, 0, &match, nullptr);
  for (; g_match_info_matches(match); g_match_info_next(match, nullptr)) {
    g_autofree char *dimension = g_match_info_fetch(match, 1), *name = g_match_info_fetch(match, 2);
    PetscCall(read_physical_group(reader, name, reader->dimension - g_ascii_digit_value(*dimension)));
  }
  return 0;
}

PetscErrorCode gmsh_read(const char *path, const Problem *problem, Attachments *attachments) {
  GmshReader reader = {path, problem, .attachments = attachments};
  Error error;
  CHECK_INPUT(g_file_test(path, G_FILE_TEST_IS_REGULAR), "there is no file %s", path);
  CHECK_INPUT(file_check_size(path, MAX_DATA_MEGABYTES, &error), "%s", error.message);
  bool ok;
  PetscCall(root_try_call(PETSC_COMM_SELF, create_plex, &reader, &ok, &error));
  CHECK_INPUT(ok, "it is not a readable Gmsh mesh of format 2.2 or 4.1: %s", error.message);
  PetscCall(DMGetDimension(reader.dm, &reader.dimension));
  PetscCall(number_vertices(&reader));
  PetscCall(read_cells(&reader));
  PetscCall(read_vertices(&reader));
  PetscCall(read_physical_groups(&reader));
  g_free(reader.vertex_numbers);
  return DMDestroy(&reader.dm);
}
