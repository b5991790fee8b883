#include "output/grid.h"

#include <math.h>

#include "io/text.h"
#include "model/evaluator.h"

constexpr int MAX_AXIS_POINTS = 10000000;  // the limit of -grid
constexpr int MAX_FRAMES = 10000;          // the limit of -output_times
constexpr int MIN_AXIS_POINTS = 17;        // of a default grid
// A curve is plotted as a polyline, and its points are cheap, so it gets this multiple of the model's resolution.
constexpr int CURVE_OVERSAMPLING = 4;

// By the number of plot axes: the points along each that give a smooth plot, and the frames of an animation.
static const int SMOOTH_POINTS[MAX_PLOT_AXES + 1] = {0, 401, 101, 41};
static const int DEFAULT_FRAMES[MAX_PLOT_AXES + 1] = {0, 101, 21, 11};

static PetscErrorCode set_coordinates(Options *options, const char *option, OutputGrid *grid, int axis, int count,
                                      const double *values) {
  const Axis *range = &grid->problem->axes[axis];
  double *sorted = grid->coordinates[axis] = g_memdup2(values, count * sizeof(double));
  for (int i = 0; i < count; i++) {
    if (axis_clamp_coordinate(range, &sorted[i])) continue;
    return options_raise_error(options, option, "%s = %.10g is outside %.10g..%.10g", range->name, sorted[i],
                               range->low, range->high);
  }
  qsort(sorted, count, sizeof(double), compare_doubles);
  grid->counts[axis] = 1;
  for (int i = 1; i < count; i++) {
    if (sorted[i] != sorted[i - 1]) sorted[grid->counts[axis]++] = sorted[i];
  }
  return 0;
}

static PetscErrorCode slice_axis(Options *options, OutputGrid *grid, int axis, const char *text) {
  double value;
  if (!text_parse_number(text, &value))
    return options_raise_error(options, "-output_slice", "'%s' is not a number", text);
  if (grid->counts[axis]) {
    return options_raise_error(options, "-output_slice", "%s is given twice", grid->problem->axes[axis].name);
  }
  return set_coordinates(options, "-output_slice", grid, axis, 1, &value);
}

static PetscErrorCode slice_by_name(Options *options, OutputGrid *grid, const char *item) {
  g_auto(GStrv) sides = g_strsplit(item, "=", 2);
  if (g_strv_length(sides) < 2) return options_raise_error(options, "-output_slice", "'%s' is not AXIS = VALUE", item);
  int axis = problem_find_axis(grid->problem, g_strstrip(sides[0]));
  if (axis < 0) return options_raise_error(options, "-output_slice", "there is no axis '%s'", sides[0]);
  if (axis == grid->problem->time_axis)
    return options_raise_error(options, "-output_slice", "-output_times chooses times");
  return slice_axis(options, grid, axis, g_strstrip(sides[1]));
}

static PetscErrorCode read_slice(Options *options, OutputGrid *grid, const char *text) {
  g_auto(GStrv) items = text_split_list(text);
  int count = (int)g_strv_length(items), extra_axis_count = grid->problem->space_count - MAX_PLOT_AXES;
  if (strchr(text, '=')) {
    for (int i = 0; i < count; i++) PetscCall(slice_by_name(options, grid, items[i]));
    return 0;
  }
  if (extra_axis_count <= 0)
    return options_raise_error(options, "-output_slice", "name the axis to hold fixed, as in \"z = 0.5\"");
  if (count != 1 && count != extra_axis_count) {
    return options_raise_error(options, "-output_slice",
                               "expected one value, or one for each of the %d axes after the third", extra_axis_count);
  }
  for (int i = 0; i < extra_axis_count; i++) PetscCall(slice_axis(options, grid, MAX_PLOT_AXES + i, items[i % count]));
  return 0;
}

// Plots the first space axes that are not sliced, and slices the others at their midpoints.
static void choose_plot_axes(OutputGrid *grid) {
  const Problem *problem = grid->problem;
  for (int axis = 0; axis < problem->space_count; axis++) {
    if (grid->counts[axis]) continue;
    if (grid->plot_axis_count < MAX_PLOT_AXES) {
      grid->plot_axes[grid->plot_axis_count++] = axis;
    } else {
      grid->counts[axis] = 1;
    }
  }
  grid->frame_axis = grid->plot_axis_count ? problem->time_axis : -1;
  if (!grid->plot_axis_count && problem->time_axis >= 0) grid->plot_axes[grid->plot_axis_count++] = problem->time_axis;
}

static PetscErrorCode read_times(Options *options, OutputGrid *grid, const char *text) {
  int axis = grid->problem->time_axis, count = 0;
  const double *times = nullptr;
  if (axis < 0) return options_raise_error(options, "-output_times", "this problem has no -time");
  PetscCall(options_get_real_array(options, "-output_times", "", &count, &times));
  bool is_count = g_regex_match_simple("^\\s*0*[1-9][0-9]*\\s*$", text, G_REGEX_RAW, 0);
  if (!is_count) return set_coordinates(options, "-output_times", grid, axis, count, times);
  return options_get_int(options, "-output_times", "", 1, grid->frame_axis < 0 ? MAX_AXIS_POINTS : MAX_FRAMES,
                         &grid->counts[axis]);
}

PetscErrorCode output_grid_read_options(Options *options, const Problem *problem, OutputGrid *grid) {
  *grid = (OutputGrid){.problem = problem,
                       .counts = g_new0(int, problem->axis_count),
                       .coordinates = g_new0(double *, problem->axis_count)};
  const char *slice = nullptr, *times = nullptr;
  PetscCall(
      options_get_string(options, "-output_slice", "axes to hold fixed in the output, as in \"z = 0.5\"", &slice));
  if (slice) PetscCall(read_slice(options, grid, slice));
  choose_plot_axes(grid);
  if (!grid->plot_axis_count) return options_raise_error(options, "-output_slice", "no axis is left to plot");

  int points[MAX_PLOT_AXES] = {};
  PetscCall(options_get_int_array(options, "-output_grid", "points along each axis of the output grid", 2,
                                  MAX_AXIS_POINTS, grid->plot_axis_count, points));
  for (int i = 0; i < grid->plot_axis_count; i++) grid->counts[grid->plot_axes[i]] = points[i];

  PetscCall(options_get_string(options, "-output_times", "a count of times, or a list such as 0.5,1.0", &times));
  if (times) PetscCall(read_times(options, grid, times));
  if (!times && grid->frame_axis >= 0) grid->counts[grid->frame_axis] = DEFAULT_FRAMES[grid->plot_axis_count];
  grid->requires_grid = slice || points[0];
  grid->has_options = grid->requires_grid || times;
  return 0;
}

double output_grid_count_points(const OutputGrid *grid) {
  double size = 1;
  for (int axis = 0; axis < grid->problem->axis_count; axis++) size *= MAX(grid->counts[axis], 1);
  return size;
}

static void choose_counts(OutputGrid *grid, const Solution *solution) {
  int counts[MAX_PLOT_AXES];
  for (int i = 0; i < grid->plot_axis_count; i++) {
    int resolution = solution->model.operations->get_resolution(solution->model.data, grid->plot_axes[i]);
    counts[i] =
        MAX(resolution * (grid->plot_axis_count == 1 ? CURVE_OVERSAMPLING : 1), SMOOTH_POINTS[grid->plot_axis_count]);
  }
  // More frames than the default do not reduce the resolution of each.
  int times = MIN(output_grid_get_frame_count(grid), DEFAULT_FRAMES[grid->plot_axis_count]);
  grid_limit_counts(grid->plot_axis_count, counts, MIN_AXIS_POINTS, grid_get_point_budget(solution->unknowns) / times);
  // An odd count includes the midpoint.
  for (int i = 0; i < grid->plot_axis_count; i++) grid->counts[grid->plot_axes[i]] = counts[i] | 1;
}

double *grid_create_uniform_coordinates(const Axis *axis, int count, bool is_time) {
  double *coordinates = g_new(double, count);
  for (int i = 0; i < count; i++) {
    double fraction = count > 1 ? (double)i / (count - 1) : is_time ? 1 : 0.5;
    coordinates[i] = fraction == 1 ? axis->high : axis->low + (axis->high - axis->low) * fraction;
  }
  return coordinates;
}

void output_grid_finalise(OutputGrid *grid, const Solution *solution) {
  if (!grid->counts[grid->plot_axes[0]]) choose_counts(grid, solution);
  for (int axis = 0; axis < grid->problem->axis_count; axis++) {
    if (grid->coordinates[axis]) continue;
    bool is_time = axis == grid->problem->time_axis;
    grid->coordinates[axis] = grid_create_uniform_coordinates(&grid->problem->axes[axis], grid->counts[axis], is_time);
  }
}

void output_grid_clear(OutputGrid *grid) {
  for (int axis = 0; grid->problem && axis < grid->problem->axis_count; axis++) g_free(grid->coordinates[axis]);
  g_clear_pointer(&grid->mesh.vertices, g_array_unref);
  g_clear_pointer(&grid->mesh.connectivity, g_array_unref);
  g_free(grid->coordinates);
  g_free(grid->counts);
}
