// Row ownership. Each rank gives every row that it could constrain a priority, from the index of the term and its own
// rank. A minimum reduction over the ranks that share the row then selects one owner.
#include "methods/fem/form/constraints.h"

#include <math.h>
#include <petscsf.h>

static constexpr double NEGLIGIBLE_WEIGHT = 1e-9;  // relative to the largest interpolation weight at a point
static constexpr double POINT_TOLERANCE = 1e-9;    // of a -point outside the mesh, relative to the first axis
static constexpr double FACE_TOLERANCE = 1e-10;    // of a node on a face, in reference coordinates

// The priorities of a row that has an owner: one whose constraint sets its own DOF, and any other.
static constexpr double ROW_PRESCRIBED = -2;
static constexpr double ROW_REPLACED = -1;

typedef struct {
  const WeakForm *form;
  const DofMap *dof_map;
  const GPtrArray *patches;
  FemConstraints *constraints;
  MPI_Comm comm;
  int rank, rank_count;
  double *priorities;  // [dof_count] by row: the lowest wins, no two ranks tie, and a free row has infinity
} RowOwnership;

static ConstraintBlock *add_block(const RowOwnership *ownership, Expr target, int row_width,
                                  const PointCondition *point_condition) {
  const Problem *problem = ownership->form->problem;
  ConstraintBlock *block = g_new(ConstraintBlock, 1);
  *block = (ConstraintBlock){program_compile_on_axes(problem->graph, problem->axis_count, 1, &target),
                             row_width,
                             point_condition,
                             g_array_new(false, false, sizeof(int)),
                             g_array_new(false, false, sizeof(int)),
                             .weights = g_array_new(false, false, sizeof(double))};
  for (int axis = 0; axis < FEM_MAX_DIMENSION; axis++)
    block->positions[axis] = g_array_new(false, false, sizeof(double));
  g_ptr_array_add(ownership->constraints->blocks, block);
  return block;
}

static void destroy_block(void *data) {
  ConstraintBlock *block = data;
  program_destroy(block->target);
  g_array_unref(block->rows);
  g_array_unref(block->columns);
  g_array_unref(block->weights);
  for (int axis = 0; axis < FEM_MAX_DIMENSION; axis++) g_array_unref(block->positions[axis]);
  g_free(block);
}

static void add_row(const RowOwnership *ownership, ConstraintBlock *block, int row, const int *columns,
                    const double *weights, const double *position) {
  g_array_append_val(block->rows, row);
  g_array_append_vals(block->columns, columns, block->row_width);
  g_array_append_vals(block->weights, weights, block->row_width);
  for (int axis = 0; axis < ownership->form->problem->space_count; axis++)
    g_array_append_val(block->positions[axis], position[axis]);
}

void constraint_block_evaluate_targets(const ConstraintBlock *block, const Problem *problem, double time,
                                       double *targets) {
  g_autofree double *times = g_new(double, block->rows->len);
  const double *inputs[FEM_MAX_DIMENSION + 1];
  for (guint i = 0; i < block->rows->len; i++) times[i] = time;
  for (int axis = 0; axis < problem->space_count; axis++) inputs[axis] = (double *)block->positions[axis]->data;
  inputs[problem->space_count] = times;
  program_run(block->target, (int)block->rows->len, inputs, &targets);
}

// Replaces each of values[dof_count] by its minimum over the ranks that share the DOF.
static PetscErrorCode reduce_minimum(const DofMap *dof_map, double *values) {
  PetscSF section_sf;
  PetscInt owned_count;
  PetscCall(DMGetSectionSF(dof_map->dm, &section_sf));
  PetscCall(PetscSFGetGraph(section_sf, &owned_count, nullptr, nullptr, nullptr));
  g_autofree double *minima = g_new(double, owned_count + 1);
  for (PetscInt i = 0; i < owned_count; i++) minima[i] = INFINITY;
  PetscCall(PetscSFReduceBegin(section_sf, MPI_DOUBLE, values, minima, MPI_MIN));
  PetscCall(PetscSFReduceEnd(section_sf, MPI_DOUBLE, values, minima, MPI_MIN));
  PetscCall(PetscSFBcastBegin(section_sf, MPI_DOUBLE, minima, values, MPI_REPLACE));
  return PetscSFBcastEnd(section_sf, MPI_DOUBLE, minima, values, MPI_REPLACE);
}

// If `block` is nullptr, enters the condition's priority for its rows. Otherwise adds the rows that it won to `block`.
static void visit_patch_nodes(RowOwnership *ownership, const BoundaryPatch *patch, const EssentialCondition *essential,
                              ConstraintBlock *block) {
  const LocalMesh *mesh = ownership->dof_map->mesh;
  const LagrangeElement *element = mesh->elements[essential->field];
  int dimension = mesh->shape.dimension;
  double priority = (double)essential->term * ownership->rank_count + ownership->rank;
  for (int face = 0; face < cell_shape_count_faces(mesh->shape); face++) {
    for (int node = 0; node < element->node_count; node++) {
      if (fabs(cell_shape_get_face_distance(mesh->shape, face, element->nodes + node * dimension)) > FACE_TOLERANCE)
        continue;
      for (guint i = 0; i < patch->cells[face]->len; i++) {
        int cell = g_array_index(patch->cells[face], int, i);
        int row = local_mesh_get_dofs(mesh, cell, essential->row)[node];
        int column = local_mesh_get_dofs(mesh, cell, essential->field)[node];
        if (!block) ownership->priorities[row] = fmin(ownership->priorities[row], priority);
        if (!block || ownership->priorities[row] != priority) continue;
        add_row(ownership, block, row, &column, &(double){1},
                ownership->dof_map->positions + (size_t)column * dimension);
        ownership->priorities[row] = row == column ? ROW_PRESCRIBED : ROW_REPLACED;
      }
    }
  }
}

static void visit_essential_conditions(RowOwnership *ownership, bool adds_rows) {
  for (guint i = 0; i < ownership->patches->len; i++) {
    const BoundaryPatch *patch = ownership->patches->pdata[i];
    for (guint k = 0; k < patch->boundary_form->essential_conditions->len; k++) {
      const EssentialCondition *essential =
          &g_array_index(patch->boundary_form->essential_conditions, EssentialCondition, k);
      visit_patch_nodes(ownership, patch, essential,
                        adds_rows ? add_block(ownership, essential->value, 1, nullptr) : nullptr);
    }
  }
}

// In 1-D, a -point may substitute for a missing boundary condition, and then replaces the row of that end. Returns that
// row, or -1.
static int find_unconstrained_end_row(const RowOwnership *ownership, int field) {
  const LocalMesh *mesh = ownership->dof_map->mesh;
  const Problem *problem = ownership->form->problem;
  if (mesh->shape.dimension > 1 || problem->fields[field].orders[0] == 0 || ownership->form->fields[field].is_pressure)
    return -1;
  for (guint i = 0; i < ownership->patches->len; i++) {
    const BoundaryPatch *patch = ownership->patches->pdata[i];
    for (int face = 0; patch->boundary_form->unconstrained[field] && face < 2; face++) {
      for (int node = 0; patch->cells[face]->len && node < mesh->elements[field]->node_count; node++) {
        int row = local_mesh_get_dofs(mesh, g_array_index(patch->cells[face], int, 0), field)[node];
        bool at_end =
            fabs(cell_shape_get_face_distance(mesh->shape, face, mesh->elements[field]->nodes + node)) < FACE_TOLERANCE;
        if (at_end && isinf(ownership->priorities[row])) return row;
      }
    }
  }
  return -1;
}

// Returns the free row with the largest interpolation weight, or -1.
static int find_nearest_free_row(const RowOwnership *ownership, int count, const int *columns, const double *weights) {
  double largest = 0;
  int row = -1;
  for (int i = 0; i < count; i++) largest = fmax(largest, NEGLIGIBLE_WEIGHT * fabs(weights[i]));
  for (int i = 0; i < count; i++)
    if (isinf(ownership->priorities[columns[i]]) && fabs(weights[i]) > largest)
      largest = fabs(weights[i]), row = columns[i];
  return row;
}

static bool add_point_row(RowOwnership *ownership, const PointCondition *point_condition, PointLocation location,
                          Error *error) {
  const Problem *problem = ownership->form->problem;
  const LocalMesh *mesh = ownership->dof_map->mesh;
  const LagrangeElement *element = mesh->elements[point_condition->channel.field];
  const int *columns = local_mesh_get_dofs(mesh, location.cell, point_condition->channel.field);
  g_autofree double *table = g_new(double, FEM_MAX_DERIVATIVES * element->node_count),
                    *weights = g_new(double, element->node_count);
  element_tabulate(element, point_condition->channel.order, location.point, table);
  local_mesh_get_interpolation_weights(mesh, location, point_condition->channel.field, table,
                                       point_condition->channel.order, point_condition->channel.axes, weights);
  int row = find_unconstrained_end_row(ownership, point_condition->channel.field);
  ConstraintBlock *block =
      add_block(ownership,
                domain_substitute_groups(problem, point_condition->target,
                                         dof_map_get_cell_groups(problem, ownership->dof_map, location.cell)),
                element->node_count, row < 0 ? point_condition : nullptr);
  if (row < 0) row = find_nearest_free_row(ownership, element->node_count, columns, weights);
  if (row < 0)
    return error_set(error, "%s: other conditions already fix the field at this point", point_condition->origin);
  add_row(ownership, block, row, columns, weights, point_condition->position);
  ownership->priorities[row] = ROW_REPLACED;
  return true;
}

static PetscErrorCode impose_point_condition(RowOwnership *ownership, const PointCondition *point_condition) {
  const Problem *problem = ownership->form->problem;
  PointLocation location = local_mesh_locate_point(ownership->dof_map->mesh, point_condition->position);
  RankDistance nearest = {location.distance, ownership->rank};
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &nearest, 1, MPI_DOUBLE_INT, MPI_MINLOC, ownership->comm));
  bool inside = nearest.distance <= POINT_TOLERANCE * (problem->axes[0].high - problem->axes[0].low);
  PetscCheck(inside || point_condition->origin, ownership->comm, PETSC_ERR_USER_INPUT,
             "%s is fixed only up to a constant; give its value at a -point",
             problem->fields[point_condition->channel.field].name);
  PetscCheck(inside, ownership->comm, PETSC_ERR_USER_INPUT, "%s: the point is outside the mesh",
             point_condition->origin);
  Error error;
  PetscCall(fem_check_collectively(
      ownership->comm, nearest.rank != ownership->rank || add_point_row(ownership, point_condition, location, &error),
      &error));
  return reduce_minimum(ownership->dof_map, ownership->priorities);
}

PetscErrorCode fem_constraints_create(const WeakForm *form, const DofMap *dof_map, const GPtrArray *patches,
                                      FemConstraints *constraints) {
  int dof_count = dof_map->mesh->dof_count;
  g_autofree double *priorities = g_new(double, dof_count + 1);
  RowOwnership ownership = {.form = form,
                            .dof_map = dof_map,
                            .patches = patches,
                            .constraints = constraints,
                            .comm = PetscObjectComm((PetscObject)dof_map->dm),
                            .priorities = priorities};
  *constraints =
      (FemConstraints){g_ptr_array_new_with_free_func(destroy_block), g_new(bool, dof_count), g_new(bool, dof_count)};
  PetscCallMPI(MPI_Comm_rank(ownership.comm, &ownership.rank));
  PetscCallMPI(MPI_Comm_size(ownership.comm, &ownership.rank_count));
  for (int i = 0; i < dof_count; i++) priorities[i] = INFINITY;
  visit_essential_conditions(&ownership, false);
  PetscCall(reduce_minimum(dof_map, priorities));
  visit_essential_conditions(&ownership, true);
  PetscCall(reduce_minimum(dof_map, priorities));
  for (guint i = 0; i < form->point_conditions->len; i++)
    PetscCall(impose_point_condition(&ownership, &g_array_index(form->point_conditions, PointCondition, i)));
  for (int i = 0; i < dof_count; i++) {
    constraints->is_replaced[i] = priorities[i] < 0;
    constraints->is_prescribed[i] = priorities[i] == ROW_PRESCRIBED;
  }
  return 0;
}

void fem_constraints_clear(FemConstraints *constraints) {
  g_clear_pointer(&constraints->blocks, g_ptr_array_unref);
  g_free(constraints->is_replaced);
  g_free(constraints->is_prescribed);
}
