// A boundary condition holds on a whole facet or not at all, as its selector does at the facet's centroid.
#include "methods/fem/form/boundary_patches.h"

#include <math.h>

#include "expr/batch_function.h"
#include "parallel/broadcast.h"

static constexpr double AXIS_TOLERANCE = 1e-9;  // the radius of a facet on the axis, relative to that of the domain

typedef struct {
  const WeakForm *form;
  const DofMap *dof_map;
  int group_count;
  BatchFunction *selector;  // (position, groups) -> (whether each term holds, whether the facet is marked free)
  double *inputs;           // of the selector, followed by its outputs
  GHashTable *patches_by_key;
  GPtrArray *patches;
  int *is_matched;  // [term_count] whether the term selects a local facet
} FacetClassifier;

static void destroy_patch(void *data) {
  BoundaryPatch *patch = data;
  boundary_form_destroy(patch->boundary_form);
  for (int face = 0; face < FEM_MAX_FACES; face++) g_array_unref(patch->cells[face]);
  g_free(patch);
}

static BatchFunction *compile_selector(const Problem *problem, int group_count) {
  g_autofree Expr *leaves = g_new(Expr, problem->space_count + group_count);
  g_autofree Expr *predicates = g_new(Expr, problem->term_count + 1);
  predicates[problem->term_count] = problem->mesh_groups ? problem->free_boundary : expr_constant(problem->graph, 0);
  for (int axis = 0; axis < problem->space_count; axis++) leaves[axis] = expr_axis(problem->graph, axis);
  for (int group = 0; group < group_count; group++)
    leaves[problem->space_count + group] = problem_get_group_indicator(problem, group);
  for (int i = 0; i < problem->term_count; i++) {
    const Term *term = &problem->terms[i];
    predicates[i] = term->where == EXPR_NONE ? expr_constant(problem->graph, term->kind == TERM_BOUNDARY) : term->where;
  }
  return batch_function_create(problem->graph, GROUPS({problem->space_count + group_count, leaves}),
                               GROUPS({problem->term_count + 1, predicates}));
}

// Returns the side of the box that contains the facet, as 2 axis + end, or -1 on a -mesh.
static int set_selector_inputs(const FacetClassifier *classifier, const BoundaryFacet *facet) {
  const Problem *problem = classifier->form->problem;
  const LocalMesh *mesh = classifier->dof_map->mesh;
  int dimension = mesh->shape.dimension;
  double normal[FEM_MAX_DIMENSION];
  g_auto(CellQuadrature) centroid = cell_quadrature_create(mesh->shape, facet->face, 1);
  ElementJacobian jacobian =
      element_jacobian_evaluate(mesh->geometry, centroid.points, local_mesh_get_corners(mesh, facet->cell));
  element_jacobian_get_normal(&jacobian, mesh->shape, facet->face, normal);
  memcpy(classifier->inputs, jacobian.position, dimension * sizeof(double));
  int side = -1;
  for (int axis = 0; axis < dimension && !problem->mesh_groups; axis++)
    if (fabs(normal[axis]) > 0.5) side = 2 * axis + (normal[axis] > 0);
  guint64 groups = facet->groups | dof_map_get_cell_groups(problem, classifier->dof_map, facet->cell);
  for (int group = 0; group < classifier->group_count; group++)
    classifier->inputs[dimension + group] = (double)(groups >> group & 1);
  return side;
}

static GArray *select_terms(const FacetClassifier *classifier, int side) {
  const Problem *problem = classifier->form->problem;
  double *is_selected = classifier->inputs + problem->space_count + classifier->group_count;
  batch_function_run(classifier->selector, 1, INPUTS(classifier->inputs), OUTPUTS(is_selected));
  GArray *terms = g_array_new(false, false, sizeof(int));
  for (int i = 0; i < problem->term_count; i++) {
    const Term *term = &problem->terms[i];
    if (is_selected[i] == 0 || (side >= 0 && 2 * term->axis + term->side != side)) continue;
    g_array_append_val(terms, i);
    classifier->is_matched[i] = true;
  }
  return terms;
}

// Whether the current facet lies on the axis of revolution, where it has no area.
static bool is_on_axis(const FacetClassifier *classifier) {
  const Problem *problem = classifier->form->problem;
  return problem->cylindrical && classifier->inputs[0] <= AXIS_TOLERANCE * problem->axes[0].high;
}

// Each facet of a -mesh needs one condition per diffusive field. On a box, the problem builder has checked that.
static bool check_condition_count(const FacetClassifier *classifier, const GArray *terms, Error *error) {
  const Problem *problem = classifier->form->problem;
  int required_count = 0;
  for (int field = 0; problem->mesh_groups && field < problem->field_count; field++)
    required_count += classifier->form->fields[field].diffusive;
  if ((int)terms->len >= required_count || is_on_axis(classifier) ||
      classifier->inputs[problem->space_count + classifier->group_count + problem->term_count])
    return true;
  g_autoptr(GString) position = g_string_new(nullptr);
  problem_append_coordinates(problem, problem->space_count, classifier->inputs, position);
  return error_set(error,
                   "missing boundary condition: the mesh's face at %s needs %d and has %u; add a -boundary, which may "
                   "select 'rest', or mark the face 'free'",
                   position->str, required_count, terms->len);
}

static BoundaryPatch *find_or_create_patch(FacetClassifier *classifier, int side, guint64 groups, const GArray *terms,
                                           Error *error) {
  const Problem *problem = classifier->form->problem;
  g_autoptr(GString) key = g_string_new(nullptr);
  g_string_printf(key, "%d %d %" G_GUINT64_FORMAT, side, is_on_axis(classifier), groups);
  for (guint i = 0; i < terms->len; i++) g_string_append_printf(key, " %d", g_array_index(terms, int, i));
  BoundaryPatch *patch = g_hash_table_lookup(classifier->patches_by_key, key->str);
  if (patch) return patch;
  Expr normal[FEM_MAX_DIMENSION];
  for (int axis = 0; axis < problem->space_count; axis++)
    normal[axis] = side < 0 ? problem_get_normal(problem, axis)
                            : expr_constant(problem->graph, axis == side / 2 ? 2 * (side % 2) - 1 : 0);
  BoundaryForm *boundary_form = boundary_form_create(classifier->form, terms, normal, error);
  if (!boundary_form) return nullptr;
  boundary_form_restrict(boundary_form, classifier->form, groups, is_on_axis(classifier));
  patch = g_new(BoundaryPatch, 1);
  patch->boundary_form = boundary_form;
  for (int face = 0; face < FEM_MAX_FACES; face++) patch->cells[face] = g_array_new(false, false, sizeof(int));
  g_ptr_array_add(classifier->patches, patch);
  g_hash_table_insert(classifier->patches_by_key, g_strdup(key->str), patch);
  return patch;
}

static bool classify_facets(FacetClassifier *classifier, Error *error) {
  for (guint i = 0; i < classifier->dof_map->facets->len; i++) {
    const BoundaryFacet *facet = &g_array_index(classifier->dof_map->facets, BoundaryFacet, i);
    int side = set_selector_inputs(classifier, facet);
    guint64 groups = dof_map_get_cell_groups(classifier->form->problem, classifier->dof_map, facet->cell);
    g_autoptr(GArray) terms = select_terms(classifier, side);
    BoundaryPatch *patch = check_condition_count(classifier, terms, error)
                               ? find_or_create_patch(classifier, side, groups, terms, error)
                               : nullptr;
    if (!patch) return false;
    g_array_append_val(patch->cells[facet->face], facet->cell);
  }
  return true;
}

PetscErrorCode boundary_patches_create(const WeakForm *form, const DofMap *dof_map, GPtrArray **patches,
                                       const Term **unmatched_term) {
  const Problem *problem = form->problem;
  MPI_Comm comm = PetscObjectComm((PetscObject)dof_map->dm);
  int group_count = problem->mesh_groups ? (int)g_strv_length(problem->mesh_groups) : 0;
  g_autofree double *selector_values = g_new(double, problem->space_count + group_count + problem->term_count + 1);
  g_autofree int *is_matched = g_new0(int, problem->term_count);
  g_autoptr(GHashTable) patches_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
  *patches = g_ptr_array_new_with_free_func(destroy_patch);
  FacetClassifier classifier = {.form = form,
                                .dof_map = dof_map,
                                .group_count = group_count,
                                .selector = compile_selector(problem, group_count),
                                .inputs = selector_values,
                                .patches_by_key = patches_by_key,
                                .patches = *patches,
                                .is_matched = is_matched};
  Error error;
  bool ok = classify_facets(&classifier, &error);
  batch_function_destroy(classifier.selector);
  PetscCall(fem_check_collectively(comm, ok, &error));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, is_matched, problem->term_count, MPI_INT, MPI_LOR, comm));
  *unmatched_term = nullptr;
  for (int i = problem->term_count - 1; i >= 0; i--)
    if (problem->terms[i].kind == TERM_BOUNDARY && !is_matched[i]) *unmatched_term = &problem->terms[i];
  return 0;
}

PetscErrorCode fem_check_collectively(MPI_Comm comm, bool ok, Error *error) {
  bool has_failed = !ok;
  PetscCall(broadcast_from_first_rank(comm, &has_failed, error, sizeof *error));
  PetscCheck(!has_failed, comm, PETSC_ERR_USER_INPUT, "%s", error->message);
  return 0;
}
