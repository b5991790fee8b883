// PetscFE defines the nodes of an element, and DMPlex which of them neighbouring cells share. Both are copied once into
// plain arrays, so that assembly can work on blocks of cells.
#include "methods/fem/space/dof_map.h"

#include <math.h>
#include <petscfe.h>

#include "io/gmsh.h"
#include "output/subdivision.h"

static const char BOUNDARY_LABEL[] = "pdeml outer faces";

static PetscErrorCode create_dual_space(CellShape shape, int degree, PetscDualSpace *dual) {
  DM reference;
  PetscCall(DMPlexCreateReferenceCell(PETSC_COMM_SELF, DMPolytopeTypeSimpleShape(shape.dimension, shape.simplex),
                                      &reference));
  PetscCall(PetscDualSpaceCreate(PETSC_COMM_SELF, dual));
  PetscCall(PetscDualSpaceSetType(*dual, PETSCDUALSPACELAGRANGE));
  PetscCall(PetscDualSpaceSetDM(*dual, reference));
  PetscCall(PetscDualSpaceSetNumComponents(*dual, 1));
  PetscCall(PetscDualSpaceSetOrder(*dual, degree));
  PetscCall(PetscDualSpaceLagrangeSetTensor(*dual, !shape.simplex));
  PetscCall(PetscDualSpaceLagrangeSetNodeType(*dual, shape.simplex ? PETSCDTNODES_EQUISPACED : PETSCDTNODES_GAUSSJACOBI,
                                              PETSC_TRUE, 0));
  PetscCall(PetscDualSpaceSetUp(*dual));
  return DMDestroy(&reference);
}

static PetscErrorCode create_petsc_element(CellShape shape, int degree, PetscFE *element) {
  PetscSpace space;
  PetscDualSpace dual;
  PetscQuadrature quadrature;
  PetscCall(PetscSpaceCreate(PETSC_COMM_SELF, &space));
  PetscCall(PetscSpaceSetType(space, PETSCSPACEPOLYNOMIAL));
  PetscCall(PetscSpacePolynomialSetTensor(space, !shape.simplex));
  PetscCall(PetscSpaceSetNumComponents(space, 1));
  PetscCall(PetscSpaceSetNumVariables(space, shape.dimension));
  PetscCall(PetscSpaceSetDegree(space, degree, PETSC_DETERMINE));
  PetscCall(PetscSpaceSetUp(space));
  PetscCall(create_dual_space(shape, degree, &dual));
  PetscCall(PetscDTStroudConicalQuadrature(shape.dimension, 1, 1, -1, 1, &quadrature));
  PetscCall(PetscFECreate(PETSC_COMM_SELF, element));
  PetscCall(PetscFESetType(*element, PETSCFEBASIC));
  PetscCall(PetscFESetBasisSpace(*element, space));
  PetscCall(PetscFESetDualSpace(*element, dual));
  PetscCall(PetscFESetNumComponents(*element, 1));
  PetscCall(PetscFESetQuadrature(*element, quadrature));
  PetscCall(PetscFESetUp(*element));
  PetscCall(PetscQuadratureDestroy(&quadrature));
  PetscCall(PetscDualSpaceDestroy(&dual));
  return PetscSpaceDestroy(&space);
}

// Copies the nodes of a PetscFE, which are in the order of a cell's DMPlex closure.
static PetscErrorCode read_element(PetscFE petsc_element, CellShape shape, int degree, LagrangeElement **element) {
  PetscDualSpace dual;
  int count = cell_shape_count_nodes(shape, degree);
  g_autofree double *nodes = g_new(double, count *shape.dimension);
  PetscCall(PetscFEGetDualSpace(petsc_element, &dual));
  for (int node = 0; node < count; node++) {
    PetscQuadrature functional;
    const double *point;
    PetscCall(PetscDualSpaceGetFunctional(dual, node, &functional));
    PetscCall(PetscQuadratureGetData(functional, nullptr, nullptr, nullptr, &point, nullptr));
    memcpy(nodes + node * shape.dimension, point, shape.dimension * sizeof *point);
  }
  *element = element_create(shape, degree, nodes);
  PetscCheck(*element, PETSC_COMM_SELF, PETSC_ERR_PLIB,
             "the nodes of PetscFE are neither a tensor grid nor equally spaced");
  return 0;
}

static PetscErrorCode add_fields(DM dm, CellShape shape, int field_count, const int *degrees, LocalMesh **mesh) {
  PetscFE by_degree[FEM_MAX_DEGREE + 1] = {nullptr};
  g_autofree LagrangeElement **elements = g_new(LagrangeElement *, field_count);
  LagrangeElement *geometry;
  PetscCall(create_petsc_element(shape, 1, &by_degree[1]));
  PetscCall(read_element(by_degree[1], shape, 1, &geometry));
  for (int field = 0; field < field_count; field++) {
    PetscFE *petsc_element = &by_degree[degrees[field]];
    if (!*petsc_element) PetscCall(create_petsc_element(shape, degrees[field], petsc_element));
    PetscCall(read_element(*petsc_element, shape, degrees[field], &elements[field]));
    PetscCall(DMSetField(dm, field, nullptr, (PetscObject)*petsc_element));
  }
  PetscCall(DMCreateDS(dm));
  for (int degree = 1; degree <= FEM_MAX_DEGREE; degree++) PetscCall(PetscFEDestroy(&by_degree[degree]));
  *mesh = local_mesh_create(geometry, field_count, elements);
  return 0;
}

static PetscErrorCode replace_dm(DM *dm, DM replacement) {
  if (!replacement) return 0;
  PetscCall(DMDestroy(dm));
  *dm = replacement;
  return 0;
}

// The boundary is labelled before distribution, after which a face between two ranks also has only one cell.
static PetscErrorCode distribute_and_refine(DM *dm, int refinements) {
  DMLabel label;
  DM next;
  PetscCall(DMCreateLabel(*dm, BOUNDARY_LABEL));
  PetscCall(DMGetLabel(*dm, BOUNDARY_LABEL, &label));
  PetscCall(DMPlexMarkBoundaryFaces(*dm, 1, label));
  PetscCall(DMPlexDistribute(*dm, 0, nullptr, &next));
  PetscCall(replace_dm(dm, next));
  for (int i = 0; i < refinements; i++) {
    PetscCall(DMPlexSetRefinementUniform(*dm, PETSC_TRUE));
    PetscCall(DMRefine(*dm, PetscObjectComm((PetscObject)*dm), &next));
    PetscCall(replace_dm(dm, next));
  }
  return 0;
}

// In the last cell of a periodic axis, moves the corners on the first grid line to the last one.
static void unwrap_periodic_corners(const GArray *lines, int axis, const LocalMesh *mesh, double *corners) {
  const double *first = &g_array_index(lines, double, 0), *last = first + lines->len - 1;
  int dimension = mesh->shape.dimension, length = mesh->geometry->node_count * dimension;
  bool is_last = false;
  for (int i = axis; i < length; i += dimension) is_last |= corners[i] == last[-1];
  for (int i = axis; is_last && i < length; i += dimension)
    if (corners[i] == *first) corners[i] = *last;
}

static PetscErrorCode read_corners(DM dm, const Problem *problem, const MeshSpec *spec, LocalMesh *mesh) {
  PetscSection section;
  Vec vector;
  const double *coordinates;
  int dimension = mesh->shape.dimension, count;
  PetscCall(DMGetCoordinateSection(dm, &section));
  PetscCall(DMGetCoordinatesLocal(dm, &vector));
  PetscCall(VecGetArrayRead(vector, &coordinates));
  for (int cell = 0; cell < mesh->cell_count; cell++) {
    PetscInt vertices[FEM_MAX_CORNERS], offset;
    double *corners = local_mesh_get_corners(mesh, cell);
    PetscCall(plex_get_vertices(dm, cell, &count, vertices));
    for (int i = 0; i < count; i++) {
      PetscCall(PetscSectionGetOffset(section, vertices[i], &offset));
      memcpy(corners + i * dimension, coordinates + offset, dimension * sizeof *corners);
    }
    for (int axis = 0; axis < dimension; axis++)
      if (problem->axes[axis].periodic) unwrap_periodic_corners(spec->lines[axis], axis, mesh, corners);
  }
  return VecRestoreArrayRead(vector, &coordinates);
}

static PetscErrorCode read_dofs(DM dm, LocalMesh *mesh) {
  PetscSection section;
  PetscInt count, *indices;
  PetscCall(DMGetLocalSection(dm, &section));
  PetscCall(PetscSectionGetStorageSize(section, &count));
  mesh->dof_count = (int)count;
  for (int cell = 0; cell < mesh->cell_count; cell++) {
    PetscCall(DMPlexGetClosureIndices(dm, section, section, cell, PETSC_FALSE, &count, &indices, nullptr, nullptr));
    for (PetscInt i = 0; i < count; i++) local_mesh_get_dofs(mesh, cell, 0)[i] = (int)indices[i];
    PetscCall(DMPlexRestoreClosureIndices(dm, section, section, cell, PETSC_FALSE, &count, &indices, nullptr, nullptr));
  }
  return 0;
}

static void compute_node_positions(DofMap *dof_map) {
  const LocalMesh *mesh = dof_map->mesh;
  int dimension = mesh->shape.dimension;
  dof_map->positions = g_new0(double, (size_t)mesh->dof_count *dimension);
  dof_map->fields = g_new0(int, mesh->dof_count);
  for (int field = 0; field < mesh->field_count; field++) {
    for (int node = 0; node < mesh->elements[field]->node_count; node++) {
      double weights[FEM_MAX_CORNERS];
      element_tabulate(mesh->geometry, 0, mesh->elements[field]->nodes + node * dimension, weights);
      for (int cell = 0; cell < mesh->cell_count; cell++) {
        size_t dof = local_mesh_get_dofs(mesh, cell, field)[node];
        dof_map->fields[dof] = field;
        interpolate_corners(dimension, mesh->geometry->node_count, local_mesh_get_corners(mesh, cell), weights,
                            dof_map->positions + dof * dimension);
      }
    }
  }
}

// Sets facet->face to the face of the reference cell whose plane contains all vertices of the facet.
static PetscErrorCode find_reference_face(const DofMap *dof_map, BoundaryFacet *facet) {
  const LagrangeElement *geometry = dof_map->mesh->geometry;
  PetscInt corners[FEM_MAX_CORNERS], facet_vertices[FEM_MAX_CORNERS];
  int corner_count, facet_vertex_count, in_plane_count = 0;
  PetscCall(plex_get_vertices(dof_map->dm, facet->cell, &corner_count, corners));
  PetscCall(plex_get_vertices(dof_map->dm, facet->point, &facet_vertex_count, facet_vertices));
  for (facet->face = -1;
       in_plane_count < facet_vertex_count && ++facet->face < cell_shape_count_faces(geometry->shape);) {
    in_plane_count = 0;
    for (int i = 0; i < corner_count; i++) {
      double distance =
          cell_shape_get_face_distance(geometry->shape, facet->face, geometry->nodes + i * geometry->shape.dimension);
      for (int j = 0; j < facet_vertex_count; j++)
        in_plane_count += facet_vertices[j] == corners[i] && fabs(distance) < 0.5;
    }
  }
  return 0;
}

static PetscErrorCode read_facets(DofMap *dof_map) {
  DMLabel label;
  PetscInt first, end, value;
  const PetscInt *support;
  dof_map->facets = g_array_new(false, false, sizeof(BoundaryFacet));
  if (dof_map->mesh->cell_count == 0) return 0;
  PetscCall(DMGetLabel(dof_map->dm, BOUNDARY_LABEL, &label));
  PetscCall(DMPlexGetHeightStratum(dof_map->dm, 1, &first, &end));
  for (PetscInt point = first; point < end; point++) {
    PetscCall(DMLabelGetValue(label, point, &value));
    if (value != 1) continue;
    PetscCall(DMPlexGetSupport(dof_map->dm, point, &support));
    BoundaryFacet facet = {.cell = (int)support[0], .point = point};
    PetscCall(find_reference_face(dof_map, &facet));
    g_array_append_val(dof_map->facets, facet);
  }
  return 0;
}

static PetscErrorCode read_groups(DofMap *dof_map, int group_count) {
  PetscInt value;
  for (int cell = 0; cell < dof_map->mesh->cell_count; cell++) {
    PetscCall(DMGetLabelValue(dof_map->dm, PLEX_MATERIAL_LABEL, cell, &value));
    dof_map->mesh->materials[cell] = (int)value;
  }
  for (int group = 0; group < group_count; group++) {
    g_autofree char *name = g_strdup_printf(PLEX_GROUP_LABEL, group);
    DMLabel label;
    PetscCall(DMGetLabel(dof_map->dm, name, &label));
    for (guint i = 0; label && i < dof_map->facets->len; i++) {
      BoundaryFacet *facet = &g_array_index(dof_map->facets, BoundaryFacet, i);
      PetscCall(DMLabelGetValue(label, facet->point, &value));
      facet->groups |= (guint64)(value >= 0) << group;
    }
  }
  return 0;
}

PetscErrorCode dof_map_create(MPI_Comm comm, const Problem *problem, const MeshSpec *spec, int field_count,
                              const int *degrees, DofMap *dof_map) {
  PetscInt cell_count;
  *dof_map = (DofMap){.domain_mesh = spec->mesh};
  PetscCall(plex_create(comm, problem, spec, &dof_map->dm));
  PetscCall(distribute_and_refine(&dof_map->dm, spec->refinements));
  PetscCall(add_fields(dof_map->dm, spec->shape, field_count, degrees, &dof_map->mesh));
  PetscCall(DMPlexGetHeightStratum(dof_map->dm, 0, nullptr, &cell_count));
  local_mesh_allocate(dof_map->mesh, (int)cell_count);
  PetscCall(read_corners(dof_map->dm, problem, spec, dof_map->mesh));
  PetscCall(read_dofs(dof_map->dm, dof_map->mesh));
  compute_node_positions(dof_map);
  PetscCall(read_facets(dof_map));
  return dof_map->domain_mesh ? read_groups(dof_map, (int)g_strv_length(problem->mesh_groups)) : 0;
}

PetscErrorCode dof_map_destroy(DofMap *dof_map) {
  local_mesh_destroy(dof_map->mesh);
  g_array_unref(dof_map->facets);
  g_free(dof_map->positions);
  g_free(dof_map->fields);
  return DMDestroy(&dof_map->dm);
}
