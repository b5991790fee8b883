#include "output/grid_writer.h"

#include "model/evaluator.h"
#include "output/mesh_writer.h"
#include "output/quantities.h"

// The open datasets of one frame, while its tiles are written.
typedef struct {
  const OutputGrid *grid;
  const GArray *quantities;
  Hdf5Dataset *datasets;  // [quantity]
} FrameWriter;

// x varies slowest in a tile and fastest in the file: destination[k][j][i][component] = source[component][i][j][k].
static void reverse_axes(const OutputGrid *grid, const GridTile *tile, size_t component_count, const double *source,
                         double *destination) {
  size_t counts[MAX_PLOT_AXES] = {1, 1, 1};
  for (int i = 0; i < grid->plot_axis_count; i++) counts[i] = tile->counts[grid->plot_axes[i]];
  for (size_t k = 0; k < counts[2]; k++) {
    for (size_t j = 0; j < counts[1]; j++) {
      for (size_t i = 0, point = j * counts[2] + k; i < counts[0]; i++, point += counts[1] * counts[2]) {
        for (size_t c = 0; c < component_count; c++)
          *destination++ = tile->inside[point] ? source[c * tile->size + point] : NAN;
      }
    }
  }
}

static void permute_to_file_order(const OutputGrid *grid, const int *by_axis, hsize_t *by_dimension) {
  for (int i = 0; i < grid->plot_axis_count; i++)
    by_dimension[grid->plot_axis_count - 1 - i] = by_axis[grid->plot_axes[i]];
}

static PetscErrorCode write_tile(void *data, const GridTile *tile) {
  const FrameWriter *writer = data;
  const double *values = tile->values;
  hsize_t offsets[MAX_PLOT_AXES + 1] = {}, counts[MAX_PLOT_AXES + 1];
  permute_to_file_order(writer->grid, tile->offsets, offsets);
  permute_to_file_order(writer->grid, tile->counts, counts);
  g_autofree double *buffer = g_new(double, MAX_QUANTITY_COMPONENTS * tile->size + 1);
  for (guint i = 0; i < writer->quantities->len; i++) {
    size_t component_count = counts[writer->grid->plot_axis_count] =
        g_array_index(writer->quantities, OutputQuantity, i).component_count;
    reverse_axes(writer->grid, tile, component_count, values, buffer);
    values += component_count * tile->size;
    PetscCall(hdf5_write_hyperslab(writer->datasets[i], offsets, counts, buffer));
  }
  return 0;
}

static PetscErrorCode write_frame(Hdf5Group file, FrameWriter *writer, ModelEvaluator *evaluator, int frame) {
  const OutputGrid *grid = writer->grid;
  hsize_t shape[MAX_PLOT_AXES];
  permute_to_file_order(grid, grid->counts, shape);
  for (guint i = 0; i < writer->quantities->len; i++) {
    PetscCall(quantity_create_dataset(&g_array_index(writer->quantities, OutputQuantity, i), file, frame,
                                      grid->plot_axis_count, shape, &writer->datasets[i]));
  }
  g_autofree int *counts = g_memdup2(grid->counts, grid->problem->axis_count * sizeof(int));
  g_autofree const double **coordinates = g_memdup2(grid->coordinates, grid->problem->axis_count * sizeof(double *));
  if (grid->frame_axis >= 0) {
    counts[grid->frame_axis] = 1;
    coordinates[grid->frame_axis] += frame;
  }
  PetscCall(model_evaluator_visit_tiles(evaluator, (Grid){counts, coordinates}, write_tile, writer));
  for (guint i = 0; i < writer->quantities->len; i++) PetscCall(hdf5_close_dataset(&writer->datasets[i]));
  return 0;
}

static PetscErrorCode write_axis_names(Hdf5Group file, const char *name, const Problem *problem, int count,
                                       const int *axes) {
  g_autoptr(GString) names = g_string_new("");
  for (int i = 0; i < count; i++)
    g_string_append_printf(names, "%s%s", i ? "," : "", problem->axes[axes ? axes[i] : i].name);
  return hdf5_write_string(file, name, names->str);
}

static PetscErrorCode write_coordinates(Hdf5Group file, const OutputGrid *grid) {
  PetscCall(write_axis_names(file, "/axes/all", grid->problem, grid->problem->axis_count, nullptr));
  PetscCall(write_axis_names(file, "/axes/shown", grid->problem, grid->plot_axis_count, grid->plot_axes));
  PetscCall(write_axis_names(file, "/axes/series", grid->problem, grid->frame_axis >= 0, &grid->frame_axis));
  for (int axis = grid->vertex_count ? grid->problem->space_count : 0; axis < grid->problem->axis_count; axis++) {
    g_autofree char *name = g_strconcat("/grid/", grid->problem->axes[axis].name, nullptr);
    PetscCall(hdf5_write_doubles(file, name, grid->counts[axis], grid->coordinates[axis]));
  }
  return 0;
}

PetscErrorCode grid_writer_write(Hdf5Group file, const OutputGrid *grid, Model model) {
  PetscCall(write_coordinates(file, grid));
  if (grid->vertex_count) return mesh_writer_write(file, grid, model);
  g_autoptr(GArray) quantities = quantities_create_for_grid(grid);
  g_autoptr(GArray) expressions = quantities_list_expressions(quantities);
  g_autoptr(ModelEvaluator) evaluator =
      model_evaluator_create(file.comm, grid->problem, model, (int)expressions->len, (Expr *)expressions->data);
  g_autofree Hdf5Dataset *datasets = g_new(Hdf5Dataset, quantities->len);
  FrameWriter writer = {grid, quantities, datasets};
  for (int i = 0; i < output_grid_get_frame_count(grid); i++) PetscCall(write_frame(file, &writer, evaluator, i));
  return 0;
}
