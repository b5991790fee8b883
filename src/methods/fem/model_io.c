// The ranks' cells and DOFs are concatenated, so a DOF that two ranks share appears twice. Any number of ranks can read
// them: each takes a range of cells, and the range of DOFs that those use.
#include "methods/fem/model_io.h"

#include <math.h>

#include "solvers/radau.h"

// The entries of the attribute "outline".
enum { HEADER_VERSION, HEADER_SIMPLEX, HEADER_STAGES, HEADER_RESOLUTION, HEADER_LENGTH };
static constexpr int FORMAT_VERSION = 1;

#define CHECK_FORMAT(condition) \
  PetscCheck(condition, PETSC_COMM_SELF, PETSC_ERR_FILE_UNEXPECTED, "its finite element model is damaged")

// This rank's range within the rows of all ranks.
typedef struct {
  int64_t total, first, count;
} DistributedRows;

static PetscErrorCode distribute_rows(MPI_Comm comm, int64_t count, DistributedRows *rows) {
  rows->count = count;
  PetscCallMPI(MPI_Scan(&count, &rows->first, 1, MPI_INT64_T, MPI_SUM, comm));
  PetscCallMPI(MPI_Allreduce(&count, &rows->total, 1, MPI_INT64_T, MPI_SUM, comm));
  rows->first -= count;
  return 0;
}

static PetscErrorCode write_rows(Hdf5Group group, const char *name, DistributedRows rows, int64_t width,
                                 const double *values) {
  return hdf5_write_range(group, name, rows.total * width, rows.first * width, rows.count * width, values);
}

static double *convert_to_doubles(const int *integers, size_t count, int64_t offset) {
  double *values = g_new(double, count + 1);
  for (size_t i = 0; i < count; i++) values[i] = (double)(integers[i] + offset);
  return values;
}

// `field` is -1 for the element of the geometric map.
static char *format_nodes_name(int field) {
  return field < 0 ? g_strdup("nodes/corners") : g_strdup_printf("nodes/%d", field);
}

static PetscErrorCode write_header(const FemModel *model, Hdf5Group group) {
  const LocalMesh *mesh = model->mesh;
  g_autofree int *degrees = g_new(int, mesh->field_count);
  g_autofree double *step_starts = convert_to_doubles((int *)model->step_starts->data, model->step_starts->len, 0);
  for (int field = -1; field < mesh->field_count; field++) {
    const LagrangeElement *element = field < 0 ? mesh->geometry : mesh->elements[field];
    g_autofree char *name = format_nodes_name(field);
    PetscCall(hdf5_write_doubles(group, name, element->node_count * mesh->shape.dimension, element->nodes));
    if (field >= 0) degrees[field] = element->degree;
  }
  int header[HEADER_LENGTH] = {FORMAT_VERSION, mesh->shape.simplex, model->stage_count, model->resolution};
  PetscCall(hdf5_write_int_attribute(group, "outline", HEADER_LENGTH, header));
  PetscCall(hdf5_write_int_attribute(group, "degrees", mesh->field_count, degrees));
  PetscCall(hdf5_write_doubles(group, "times", model->times->len, (double *)model->times->data));
  return hdf5_write_doubles(group, "steps", model->step_starts->len, step_starts);
}

PetscErrorCode fem_model_write(void *data, Hdf5Group group) {
  const FemModel *model = data;
  const LocalMesh *mesh = model->mesh;
  int width = mesh->offsets[mesh->field_count];
  DistributedRows rows, dofs;
  Hdf5Dataset dataset;
  PetscCall(write_header(model, group));
  PetscCall(distribute_rows(group.comm, mesh->cell_count, &rows));
  PetscCall(distribute_rows(group.comm, mesh->dof_count, &dofs));
  g_autofree double *indices = convert_to_doubles(mesh->dofs, (size_t)mesh->cell_count * width, dofs.first);
  PetscCall(write_rows(group, "corners", rows, mesh->geometry->node_count * mesh->shape.dimension, mesh->corners));
  PetscCall(write_rows(group, "unknowns", rows, width, indices));
  g_autofree double *materials = convert_to_doubles(mesh->materials, mesh->cell_count, 0);
  if (model->domain_mesh) PetscCall(write_rows(group, "materials", rows, 1, materials));
  PetscCall(hdf5_create_dataset(group, "values", 1, &(hsize_t){dofs.total * model->frames->len}, &dataset));
  for (guint frame = 0; frame < model->frames->len; frame++)
    PetscCall(hdf5_write_hyperslab(dataset, &(hsize_t){frame * dofs.total + dofs.first}, &(hsize_t){dofs.count},
                                   model->frames->pdata[frame]));
  return hdf5_close_dataset(&dataset);
}

static PetscErrorCode read_element(Hdf5Group group, CellShape shape, int field, int degree, LagrangeElement **element) {
  CHECK_FORMAT(degree >= 1 && degree <= FEM_MAX_DEGREE);
  int length = cell_shape_count_nodes(shape, degree) * shape.dimension;
  g_autofree char *name = format_nodes_name(field);
  g_autofree double *nodes = g_new(double, length);
  PetscCall(hdf5_read_range(group, name, 0, length, nodes));
  *element = element_create(shape, degree, nodes);
  CHECK_FORMAT(*element);
  return 0;
}

static PetscErrorCode read_header(Hdf5Group group, FemModel *model) {
  int field_count = model->problem->field_count, header[HEADER_LENGTH];
  g_autofree int *degrees = g_new(int, field_count);
  g_autofree LagrangeElement **elements = g_new(LagrangeElement *, field_count);
  LagrangeElement *geometry;
  PetscCall(hdf5_read_int_attribute(group, "outline", HEADER_LENGTH, header));
  PetscCall(hdf5_read_int_attribute(group, "degrees", field_count, degrees));
  CellShape shape = {model->problem->space_count, header[HEADER_SIMPLEX]};
  model->stage_count = header[HEADER_STAGES], model->resolution = header[HEADER_RESOLUTION];
  CHECK_FORMAT(header[HEADER_VERSION] == FORMAT_VERSION && model->stage_count >= 0 &&
               model->stage_count <= RADAU_MAX_STAGES && shape.dimension > shape.simplex &&
               shape.dimension <= FEM_MAX_DIMENSION);
  PetscCall(read_element(group, shape, -1, 1, &geometry));
  for (int field = 0; field < field_count; field++)
    PetscCall(read_element(group, shape, field, degrees[field], &elements[field]));
  model->mesh = local_mesh_create(geometry, field_count, elements);
  return 0;
}

static PetscErrorCode read_times(Hdf5Group group, FemModel *model) {
  g_autoptr(GArray) step_starts = g_array_new(false, false, sizeof(double));
  PetscCall(hdf5_read_doubles(group, "times", model->times));
  PetscCall(hdf5_read_doubles(group, "steps", step_starts));
  CHECK_FORMAT(model->times->len > 0);
  for (guint i = 0; i < step_starts->len; i++) {
    double first = g_array_index(step_starts, double, i);
    CHECK_FORMAT(first >= 0 && first + model->stage_count < model->times->len);
    g_array_append_vals(model->step_starts, &(int){(int)first}, 1);
  }
  return 0;
}

// Sets `offset` to the index of the first local DOF within a stored frame.
static PetscErrorCode read_cells(Hdf5Group group, const DomainMesh *domain_mesh, int owner_count, LocalMesh *mesh,
                                 int64_t *offset) {
  int64_t width = mesh->offsets[mesh->field_count], length = mesh->geometry->node_count * mesh->shape.dimension,
          total = 0;
  int rank;
  PetscCallMPI(MPI_Comm_rank(group.comm, &rank));
  PetscCall(hdf5_get_length(group, "unknowns", &total));
  int64_t first = total / width * MIN(rank, owner_count) / owner_count,
          count = total / width * MIN(rank + 1, owner_count) / owner_count - first;
  g_autofree double *indices = g_new(double, count *width);
  local_mesh_allocate(mesh, (int)count);
  PetscCall(hdf5_read_range(group, "corners", first * length, count * length, mesh->corners));
  PetscCall(hdf5_read_range(group, "unknowns", first * width, count * width, indices));
  double min_index = count ? INFINITY : 0;
  for (int64_t i = 0; i < count * width; i++) min_index = fmin(min_index, indices[i]);
  for (int64_t i = 0; i < count * width; i++) {
    CHECK_FORMAT(min_index >= 0 && indices[i] - min_index < INT_MAX);
    mesh->dofs[i] = (int)(indices[i] - min_index);
    mesh->dof_count = MAX(mesh->dof_count, mesh->dofs[i] + 1);
  }
  *offset = (int64_t)min_index;
  if (domain_mesh) PetscCall(hdf5_read_range(group, "materials", first, count, indices));
  for (int64_t i = 0; domain_mesh && i < count; i++) {
    CHECK_FORMAT(indices[i] >= 0 && indices[i] < domain_mesh->material_groups->len);
    mesh->materials[i] = (int)indices[i];
  }
  return 0;
}

PetscErrorCode fem_model_read(Hdf5Group group, int owner_count, FemModel *model) {
  int64_t offset = 0, total = 0;
  PetscCall(read_header(group, model));
  PetscCall(read_times(group, model));
  PetscCall(read_cells(group, model->domain_mesh, owner_count, model->mesh, &offset));
  PetscCall(hdf5_get_length(group, "values", &total));
  int64_t stride = total / model->times->len, dof_count = model->mesh->dof_count;
  CHECK_FORMAT(offset + dof_count <= stride);
  for (guint frame = 0; frame < model->times->len; frame++) {
    g_ptr_array_add(model->frames, g_new(double, dof_count));
    PetscCall(hdf5_read_range(group, "values", frame * stride + offset, dof_count, model->frames->pdata[frame]));
  }
  return 0;
}
