// The grid on which a result is sampled for visualisation, from the -output_ options and the model's resolution.
#pragma once

#include "model/model.h"
#include "options/options.h"
#include "problem/domain.h"

constexpr int MAX_PLOT_AXES = 3;

typedef struct {
  const Problem *problem;
  bool has_options;    // whether -grid, -output_slice or -output_times is set
  bool requires_grid;  // whether -grid or -output_slice is set, which rules out a visualisation mesh
  // The axes plotted along x, y and z: space axes, or time if there are none. Other space axes have one coordinate.
  int plot_axis_count, plot_axes[MAX_PLOT_AXES];
  int frame_axis;                       // the time axis if the output is an animation, otherwise -1
  int *counts;                          // [axis_count] zero until chosen
  double **coordinates;                 // [axis_count][count] null until chosen
  VisualisationMesh mesh;               // this rank's part, if the samples are on a mesh instead of the grid
  int64_t vertex_count, cell_count;     // of that mesh on all ranks; 0 for the grid
  const struct Comparison *comparison;  // null without -reference
} OutputGrid;

[[nodiscard]] PetscErrorCode output_grid_read_options(Options *options, const Problem *problem, OutputGrid *grid);
// Chooses the counts and coordinates that the options have not set.
void output_grid_finalise(OutputGrid *grid, const Solution *solution);
void output_grid_clear(OutputGrid *grid);

static inline int output_grid_get_frame_count(const OutputGrid *grid) {
  return grid->frame_axis < 0 ? 1 : grid->counts[grid->frame_axis];
}

// The number of points in all frames. An axis whose count is not yet chosen counts as one point.
double output_grid_count_points(const OutputGrid *grid);

// `count` equally spaced coordinates, including both ends. A single one is the final time, or the midpoint of a space
// axis. The caller frees them.
double *grid_create_uniform_coordinates(const Axis *axis, int count, bool is_time);
