#include "methods/fem/model.h"

#include <math.h>

#include "parallel/broadcast.h"

FemModel *fem_model_create(MPI_Comm comm, const Problem *problem, const DomainMesh *domain_mesh) {
  FemModel *model = g_new(FemModel, 1);
  *model = (FemModel){.comm = comm,
                      .problem = problem,
                      .domain_mesh = domain_mesh,
                      .times = g_array_new(false, false, sizeof(double)),
                      .frames = g_ptr_array_new_with_free_func(g_free),
                      .step_starts = g_array_new(false, false, sizeof(int))};
  return model;
}

void fem_model_destroy(FemModel *model) {
  if (!model) return;
  local_mesh_destroy(model->mesh);
  g_array_unref(model->times);
  g_ptr_array_unref(model->frames);
  g_array_unref(model->step_starts);
  g_free(model);
}

// Copies rank 0's element to the ranks on which `element` is nullptr.
static PetscErrorCode broadcast_element(MPI_Comm comm, LagrangeElement **element) {
  LagrangeElement header = *element ? **element : (LagrangeElement){0};
  PetscCallMPI(MPI_Bcast(&header, sizeof header, MPI_BYTE, 0, comm));
  int length = header.node_count * header.shape.dimension;
  g_autofree double *nodes = g_new(double, length);
  if (*element) memcpy(nodes, (*element)->nodes, length * sizeof *nodes);
  PetscCallMPI(MPI_Bcast(nodes, length, MPI_DOUBLE, 0, comm));
  if (!*element) *element = element_create(header.shape, header.degree, nodes);
  return 0;
}

PetscErrorCode fem_model_broadcast_metadata(FemModel *model) {
  int field_count = model->problem->field_count;
  g_autofree LagrangeElement **copies = g_new0(LagrangeElement *, field_count + 1);
  LocalMesh *mesh = model->mesh;
  PetscCall(broadcast_element(model->comm, mesh ? &mesh->geometry : &copies[field_count]));
  for (int field = 0; field < field_count; field++)
    PetscCall(broadcast_element(model->comm, mesh ? &mesh->elements[field] : &copies[field]));
  if (!mesh) model->mesh = local_mesh_create(copies[field_count], field_count, copies);
  PetscCallMPI(MPI_Bcast(&model->stage_count, 1, MPI_INT, 0, model->comm));
  PetscCallMPI(MPI_Bcast(&model->resolution, 1, MPI_INT, 0, model->comm));
  PetscCall(broadcast_array(model->comm, model->times));
  PetscCall(broadcast_array(model->comm, model->step_starts));
  g_ptr_array_set_size(model->frames, (int)model->times->len);
  return 0;
}

double fem_model_get_max_step(const FemModel *model) {
  const Axis *time = &model->problem->axes[model->problem->time_axis];
  double max_step = 0;
  for (guint step = 0; step < model->step_starts->len; step++) {
    const double *times = fem_model_get_step_times(model, step);
    max_step = fmax(max_step, fabs(times[model->stage_count] - times[0]));
  }
  return max_step / (time->high - time->low);
}
