// Boxes are built from a list of cells, because PETSc's box meshes cannot be graded, and need an external mesh
// generator for simplices.
#include "methods/fem/space/plex.h"

#include <math.h>

#include "parallel/broadcast.h"

// The cells that make up one box, whose corners are numbered with one bit per axis. Each list is in PETSc's order.
// All simplices contain the main diagonal (the Kuhn triangulation), so neighbouring boxes are conforming.
typedef struct {
  int cell_count, corner_count, corners[6][FEM_MAX_CORNERS];
} BoxSubdivision;

static const BoxSubdivision *get_subdivision(CellShape shape) {
  static const BoxSubdivision boxes[] = {{1, 2, {{0, 1}}}, {1, 4, {{0, 1, 3, 2}}}, {1, 8, {{0, 2, 3, 1, 4, 5, 7, 6}}}};
  static const BoxSubdivision simplices[] = {
      {2, 3, {{0, 1, 3}, {0, 3, 2}}},
      {6, 4, {{0, 3, 1, 7}, {0, 1, 5, 7}, {0, 2, 3, 7}, {0, 6, 2, 7}, {0, 5, 4, 7}, {0, 4, 6, 7}}}};
  return shape.simplex ? &simplices[shape.dimension - 2] : &boxes[shape.dimension - 1];
}

// The counts of boxes and of vertices by axis. A periodic axis identifies its last grid line with its first.
typedef struct {
  int dimension, boxes[FEM_MAX_DIMENSION], vertices[FEM_MAX_DIMENSION];
} VertexLattice;

static PetscInt get_vertex_index(const VertexLattice *lattice, int box, int corner) {
  PetscInt vertex = 0, stride = 1;
  for (int axis = 0; axis < lattice->dimension; axis++) {
    vertex += stride * ((box % lattice->boxes[axis] + (corner >> axis & 1)) % lattice->vertices[axis]);
    stride *= lattice->vertices[axis], box /= lattice->boxes[axis];
  }
  return vertex;
}

static PetscErrorCode create_box(MPI_Comm comm, const Problem *problem, const MeshSpec *spec, DM *dm) {
  const BoxSubdivision *subdivision = get_subdivision(spec->shape);
  VertexLattice lattice = {.dimension = spec->shape.dimension};
  int box_count = is_root(comm), vertex_count = is_root(comm), dimension = lattice.dimension;
  for (int axis = 0; axis < dimension; axis++) {
    box_count *= lattice.boxes[axis] = (int)spec->lines[axis]->len - 1;
    vertex_count *= lattice.vertices[axis] = lattice.boxes[axis] + !problem->axes[axis].periodic;
  }
  g_autofree PetscInt *cells = g_new(PetscInt, (size_t)box_count * subdivision->cell_count * subdivision->corner_count);
  g_autofree double *coordinates = g_new(double, (size_t)vertex_count *dimension);
  size_t entry_count = 0;
  for (int box = 0; box < box_count; box++)
    for (int part = 0; part < subdivision->cell_count; part++)
      for (int i = 0; i < subdivision->corner_count; i++)
        cells[entry_count++] = get_vertex_index(&lattice, box, subdivision->corners[part][i]);
  for (int vertex = 0; vertex < vertex_count; vertex++)
    for (int axis = 0, remainder = vertex; axis < dimension; remainder /= lattice.vertices[axis++])
      coordinates[(size_t)vertex * dimension + axis] =
          g_array_index(spec->lines[axis], double, remainder % lattice.vertices[axis]);
  return DMPlexCreateFromCellListPetsc(comm, dimension, box_count * subdivision->cell_count, vertex_count,
                                       subdivision->corner_count, PETSC_TRUE, cells, dimension, coordinates, dm);
}

static PetscErrorCode label_face(DM dm, const DomainMesh *mesh, guint face) {
  PetscInt vertices[FEM_MAX_CORNERS], count;
  const PetscInt *join;
  char name[32];
  for (int i = 0; i < mesh->face_corner_count; i++)
    vertices[i] = mesh->cell_count + g_array_index(mesh->faces, int, face * mesh->face_corner_count + i);
  g_snprintf(name, sizeof name, PLEX_GROUP_LABEL, g_bit_nth_lsf(g_array_index(mesh->face_groups, guint64, face), -1));
  if (mesh->dimension == 1) return DMSetLabelValue(dm, name, vertices[0], 1);
  PetscCall(DMPlexGetFullJoin(dm, mesh->face_corner_count, vertices, &count, &join));
  if (count == 1) PetscCall(DMSetLabelValue(dm, name, join[0], 1));
  return DMPlexRestoreJoin(dm, mesh->face_corner_count, vertices, &count, &join);
}

static PetscErrorCode create_from_mesh(MPI_Comm comm, const DomainMesh *mesh, DM *dm) {
  int count = is_root(comm) ? mesh->cell_count : 0;
  g_autofree PetscInt *cells = g_new(PetscInt, (size_t)count * mesh->corner_count);
  for (size_t i = 0; i < (size_t)count * mesh->corner_count; i++) cells[i] = mesh->cells[i];
  PetscCall(DMPlexCreateFromCellListPetsc(comm, mesh->dimension, count, count ? mesh->vertex_count : 0,
                                          mesh->corner_count, PETSC_TRUE, cells, mesh->dimension, mesh->vertices, dm));
  for (int cell = 0; cell < count; cell++)
    PetscCall(DMSetLabelValue(*dm, PLEX_MATERIAL_LABEL, cell, mesh->materials[cell]));
  for (guint face = 0; count && face < mesh->face_groups->len; face++) PetscCall(label_face(*dm, mesh, face));
  return 0;
}

PetscErrorCode plex_create(MPI_Comm comm, const Problem *problem, const MeshSpec *spec, DM *dm) {
  return spec->mesh ? create_from_mesh(comm, spec->mesh, dm) : create_box(comm, problem, spec, dm);
}
