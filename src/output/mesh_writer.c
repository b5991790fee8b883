// The ranks' parts are concatenated, so a vertex that two ranks share is written twice.
#include "output/mesh_writer.h"

#include "model/point_evaluation.h"
#include "output/clipping.h"
#include "output/quantities.h"
#include "output/subdivision.h"
#include "parallel/broadcast.h"

static size_t count_local_vertices(const OutputGrid *grid) {
  return grid->mesh.vertices->len / grid->problem->space_count;
}
static size_t count_local_cells(const OutputGrid *grid) {
  return grid->mesh.connectivity->len / grid->mesh.corner_count;
}

// Rank 0 has all the cells.
static PetscErrorCode subdivide_domain_mesh(MPI_Comm comm, const Problem *problem, const DomainMesh *domain_mesh,
                                            double vertex_count, VisualisationMesh *subdivided) {
  size_t count = is_root(comm) ? domain_mesh->cell_count : 0, dimension = domain_mesh->dimension;
  g_autofree double *corners = g_new(double, count * domain_mesh->corner_count * dimension + 1);
  for (size_t i = 0; i < count * domain_mesh->corner_count; i++)
    memcpy(corners + i * dimension, domain_mesh->vertices + domain_mesh->cells[i] * dimension,
           dimension * sizeof *corners);
  return subdivide_cells(comm, problem, domain_mesh->simplex, (int)count, corners, vertex_count, subdivided);
}

PetscErrorCode mesh_writer_create_mesh(MPI_Comm comm, OutputGrid *grid, Model model, const DomainMesh *domain_mesh) {
  const Problem *problem = grid->problem;
  double vertex_count = output_grid_count_points(grid) / output_grid_get_frame_count(grid);
  if (grid->requires_grid || !(model.operations->create_visualisation_mesh || problem->geometry)) return 0;
  if (model.operations->create_visualisation_mesh)
    PetscCall(model.operations->create_visualisation_mesh(model.data, vertex_count, &grid->mesh));
  else if (domain_mesh)
    PetscCall(subdivide_domain_mesh(comm, problem, domain_mesh, vertex_count, &grid->mesh));
  else
    grid->mesh = clipping_create_mesh(comm, grid);
  int64_t counts[2] = {(int64_t)count_local_vertices(grid), (int64_t)count_local_cells(grid)};
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, counts, 2, MPI_INT64_T, MPI_SUM, comm));
  grid->vertex_count = counts[0], grid->cell_count = counts[1];
  return 0;
}

// The exclusive prefix sum of `local_count` over the ranks.
static PetscErrorCode compute_offset(MPI_Comm comm, size_t local_count, hsize_t *offset) {
  int64_t end = (int64_t)local_count;
  PetscCallMPI(MPI_Scan(MPI_IN_PLACE, &end, 1, MPI_INT64_T, MPI_SUM, comm));
  *offset = end - local_count;
  return 0;
}

// ParaView requires three coordinates in every dimension.
static PetscErrorCode write_points(Hdf5Group file, const OutputGrid *grid, hsize_t offset) {
  size_t count = count_local_vertices(grid), dimension = grid->problem->space_count;
  g_autofree double *points = g_new0(double, 3 * count + 1);
  Hdf5Dataset dataset;
  for (size_t i = 0; i < count; i++)
    memcpy(points + 3 * i, &g_array_index(grid->mesh.vertices, double, i *dimension), dimension * sizeof *points);
  PetscCall(hdf5_create_dataset(file, "/mesh/points", 2, (hsize_t[]){grid->vertex_count, 3}, &dataset));
  PetscCall(hdf5_write_hyperslab(dataset, (hsize_t[]){offset, 0}, (hsize_t[]){count, 3}, points));
  return hdf5_close_dataset(&dataset);
}

static PetscErrorCode write_cells(Hdf5Group file, const OutputGrid *grid, hsize_t vertex_offset) {
  const GArray *corners = grid->mesh.connectivity;
  const hsize_t corner_count = grid->mesh.corner_count;
  g_autofree double *global_indices = g_new(double, corners->len + 1);
  Hdf5Dataset dataset;
  hsize_t offset;
  PetscCall(compute_offset(file.comm, count_local_cells(grid), &offset));
  for (guint i = 0; i < corners->len; i++) global_indices[i] = (double)(vertex_offset + g_array_index(corners, int, i));
  PetscCall(hdf5_create_integer_dataset(file, "/mesh/cells", 2, (hsize_t[]){grid->cell_count, corner_count}, &dataset));
  PetscCall(hdf5_write_hyperslab(dataset, (hsize_t[]){offset, 0}, (hsize_t[]){count_local_cells(grid), corner_count},
                                 global_indices));
  return hdf5_close_dataset(&dataset);
}

static PetscErrorCode write_quantity(Hdf5Group file, const OutputGrid *grid, const OutputQuantity *quantity, int frame,
                                     hsize_t offset, const double *values) {
  size_t count = count_local_vertices(grid), component_count = quantity->component_count;
  g_autofree double *rows = g_new(double, count *component_count + 1);
  Hdf5Dataset dataset;
  for (size_t i = 0; i < count * component_count; i++)
    rows[i] = values[i % component_count * count + i / component_count];
  PetscCall(quantity_create_dataset(quantity, file, frame, 1, &(hsize_t){grid->vertex_count}, &dataset));
  PetscCall(hdf5_write_hyperslab(dataset, (hsize_t[]){offset, 0}, (hsize_t[]){count, component_count}, rows));
  return hdf5_close_dataset(&dataset);
}

static PetscErrorCode write_frame(Hdf5Group file, const OutputGrid *grid, Model model, int frame, hsize_t offset) {
  const Problem *problem = grid->problem;
  size_t count = count_local_vertices(grid), dimension = problem->space_count;
  g_autoptr(GArray) quantities = quantities_create_for_grid(grid);
  g_autoptr(GArray) expressions = quantities_list_expressions(quantities);
  g_autofree double *points = g_new(double, count * problem->axis_count + 1);
  g_autofree double *values = g_new(double, count * expressions->len + 1);
  for (size_t i = 0; i < count; i++) {
    double *point = points + i * problem->axis_count;
    memcpy(point, &g_array_index(grid->mesh.vertices, double, i *dimension), dimension * sizeof *point);
    if (grid->frame_axis >= 0) point[grid->frame_axis] = grid->coordinates[grid->frame_axis][frame];
  }
  PetscCall(model_evaluate_local_points(file.comm, problem, model, (int)expressions->len, (Expr *)expressions->data,
                                        count, points, values));
  for (size_t i = 0, component = 0; i < quantities->len;
       component += g_array_index(quantities, OutputQuantity, i++).component_count)
    PetscCall(write_quantity(file, grid, &g_array_index(quantities, OutputQuantity, i), frame, offset,
                             values + component * count));
  return 0;
}

PetscErrorCode mesh_writer_write(Hdf5Group file, const OutputGrid *grid, Model model) {
  hsize_t offset;
  PetscCall(compute_offset(file.comm, count_local_vertices(grid), &offset));
  PetscCall(write_points(file, grid, offset));
  PetscCall(write_cells(file, grid, offset));
  for (int i = 0; i < output_grid_get_frame_count(grid); i++) PetscCall(write_frame(file, grid, model, i, offset));
  return 0;
}
