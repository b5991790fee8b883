// The frames of a model omit the fields that stand for time derivatives. A checkpoint needs those, so it has one extra
// frame at the end for each order of them, with the DOF numbering of the fields that they are derivatives of.
#include "methods/fem/solver/level_state.h"

#include <math.h>
#include <petscsf.h>

#include "methods/fem/model_evaluation.h"
#include "model/point_evaluation.h"

static LagrangeElement *copy_element(const LagrangeElement *element) {
  return element_create(element->shape, element->degree, element->nodes);
}

void level_state_create_model_mesh(LevelState *state) {
  const LocalMesh *state_mesh = state->dof_map.mesh;
  int field_count = state->inputs->options->context.problem->field_count;
  g_autofree LagrangeElement **elements = g_new(LagrangeElement *, field_count);
  g_autofree int *model_indices = g_new(int, state_mesh->dof_count);
  for (int field = 0; field < field_count; field++) elements[field] = copy_element(state_mesh->elements[field]);
  LocalMesh *mesh = state->inputs->model->mesh =
      local_mesh_create(copy_element(state_mesh->geometry), field_count, elements);
  state->model_dofs = g_new(int, state_mesh->dof_count);
  for (int i = 0; i < state_mesh->dof_count; i++)
    if (state->dof_map.fields[i] < field_count) state->model_dofs[model_indices[i] = mesh->dof_count++] = i;
  local_mesh_allocate(mesh, state_mesh->cell_count);
  for (int cell = 0; cell < state_mesh->cell_count; cell++) {
    memcpy(local_mesh_get_corners(mesh, cell), local_mesh_get_corners(state_mesh, cell),
           state_mesh->geometry->node_count * state_mesh->shape.dimension * sizeof(double));
    mesh->materials[cell] = state_mesh->materials[cell];
    for (int i = 0; i < mesh->offsets[field_count]; i++)
      local_mesh_get_dofs(mesh, cell, 0)[i] = model_indices[local_mesh_get_dofs(state_mesh, cell, 0)[i]];
  }
}

PetscErrorCode level_state_record_frame(LevelState *state, double time, Vec values) {
  FemModel *model = state->inputs->model;
  double *frame = g_new(double, model->mesh->dof_count);
  const double *local;
  g_ptr_array_add(model->frames, frame);
  g_array_append_val(model->times, time);
  PetscCall(DMGlobalToLocal(state->dof_map.dm, values, INSERT_VALUES, state->assembly.values));
  PetscCall(VecGetArrayRead(state->assembly.values, &local));
  for (int i = 0; i < model->mesh->dof_count; i++) frame[i] = local[state->model_dofs[i]];
  return VecRestoreArrayRead(state->assembly.values, &local);
}

static int count_derivative_frames(const WeakForm *form) {
  int order = 0;
  for (int field = 0; field < form->field_count; field++) order = MAX(order, form->fields[field].order);
  return order;
}

// Copies the local vector of all fields into the last frames, or from them.
static PetscErrorCode copy_state(LevelState *state, bool into_frames) {
  const WeakForm *form = state->inputs->options->form;
  const FemModel *model = state->inputs->model;
  const LocalMesh *state_mesh = state->dof_map.mesh;
  double *local, **frames = (double **)model->frames->pdata + model->frames->len - 1 - count_derivative_frames(form);
  PetscCall(VecGetArray(state->assembly.values, &local));
  for (int cell = 0; cell < state_mesh->cell_count; cell++) {
    for (int field = 0; field < form->field_count; field++) {
      const int *state_dofs = local_mesh_get_dofs(state_mesh, cell, field),
                *frame_dofs = local_mesh_get_dofs(model->mesh, cell, form->fields[field].source);
      double *frame = frames[form->fields[field].order];
      for (int node = 0; node < state_mesh->elements[field]->node_count; node++) {
        if (into_frames)
          frame[frame_dofs[node]] = local[state_dofs[node]];
        else
          local[state_dofs[node]] = frame[frame_dofs[node]];
      }
    }
  }
  return VecRestoreArray(state->assembly.values, &local);
}

static void remove_last_frames(FemModel *model, int count) {
  g_ptr_array_set_size(model->frames, (int)model->frames->len - count);
  g_array_set_size(model->times, model->frames->len);
}

PetscErrorCode level_state_write_checkpoint(LevelState *state, bool timed_out) {
  const FemSolveInputs *inputs = state->inputs;
  FemModel *model = inputs->model;
  int extra_frames = count_derivative_frames(inputs->options->form);
  Checkpointer *checkpointer = inputs->options->context.checkpointer;
  bool is_needed = timed_out;
  if (!timed_out) PetscCall(checkpoint_check_due(checkpointer, state->comm, &is_needed));
  if (!checkpointer || !is_needed) return 0;
  for (int i = 0; i < extra_frames; i++)
    PetscCall(
        level_state_record_frame(state, g_array_index(model->times, double, model->times->len - 1), state->values));
  if (extra_frames) PetscCall(copy_state(state, true));
  PetscCall(inputs->write_checkpoint(inputs->checkpoint_context, state->comm));
  remove_last_frames(model, extra_frames);
  return 0;
}

// Creates the star forest from the checkpoint's DOFs to the model's, which may be partitioned differently. Both have
// the same nodes, so a function whose DOF values are their own global indices gives, at a node, that node's stored
// index.
static PetscErrorCode create_dof_matching(const LevelState *state, PetscSF *matching) {
  const Problem *problem = state->inputs->options->context.problem;
  FemModel index_model = *state->inputs->resumed;
  size_t dof_count = state->inputs->model->mesh->dof_count;
  PetscLayout layout;
  PetscInt first;
  PetscCall(PetscLayoutCreateFromSizes(state->comm, index_model.mesh->dof_count, PETSC_DETERMINE, 1, &layout));
  PetscCall(PetscLayoutGetRange(layout, &first, nullptr));
  g_autofree double *indices = g_new(double, index_model.mesh->dof_count + 1),
                    *values = g_new(double, dof_count * problem->field_count + 1);
  g_autofree double *points = g_new0(double, dof_count * problem->axis_count + 1);
  g_autofree PetscInt *sources = g_new(PetscInt, dof_count + 1);
  g_autoptr(GPtrArray) frames = index_model.frames = g_ptr_array_new();
  g_autoptr(GArray) steps = index_model.step_starts = g_array_new(false, false, sizeof(int));
  index_model.comm = state->comm;
  g_ptr_array_add(frames, indices);
  for (int i = 0; i < index_model.mesh->dof_count; i++) indices[i] = first + i;
  for (size_t i = 0; i < dof_count; i++)
    memcpy(points + i * problem->axis_count,
           state->dof_map.positions + (size_t)state->model_dofs[i] * problem->space_count,
           problem->space_count * sizeof *points);
  PetscCall(model_evaluate_local_fields(state->comm, problem, fem_model_wrap(&index_model), dof_count, points, values));
  for (size_t i = 0; i < dof_count; i++) {
    double index = values[state->dof_map.fields[state->model_dofs[i]] * dof_count + i];
    PetscCheck(fabs(index - round(index)) < 0.25, PETSC_COMM_SELF, PETSC_ERR_FILE_UNEXPECTED,
               "the mesh in the checkpoint does not match its refinement level");
    sources[i] = (PetscInt)round(index);
  }
  PetscCall(PetscSFCreate(state->comm, matching));
  PetscCall(PetscSFSetGraphLayout(*matching, layout, (PetscInt)dof_count, nullptr, PETSC_COPY_VALUES, sources));
  return PetscLayoutDestroy(&layout);
}

PetscErrorCode level_state_restore(LevelState *state) {
  const FemModel *resumed = state->inputs->resumed;
  FemModel *model = state->inputs->model;
  PetscSF matching;
  PetscCall(create_dof_matching(state, &matching));
  g_array_append_vals(model->times, resumed->times->data, resumed->times->len);
  g_array_append_vals(model->step_starts, resumed->step_starts->data, resumed->step_starts->len);
  for (guint i = 0; i < resumed->frames->len; i++) {
    g_autofree double *stored_frame = g_steal_pointer(&resumed->frames->pdata[i]);
    g_ptr_array_add(model->frames, g_new(double, model->mesh->dof_count));
    PetscCall(PetscSFBcastBegin(matching, MPI_DOUBLE, stored_frame, model->frames->pdata[i], MPI_REPLACE));
    PetscCall(PetscSFBcastEnd(matching, MPI_DOUBLE, stored_frame, model->frames->pdata[i], MPI_REPLACE));
  }
  PetscCall(PetscSFDestroy(&matching));
  PetscCall(copy_state(state, false));
  remove_last_frames(model, state->inputs->options->context.problem->time_axis < 0
                                ? 1
                                : count_derivative_frames(state->inputs->options->form));
  return DMLocalToGlobal(state->dof_map.dm, state->assembly.values, INSERT_VALUES, state->values);
}
