// Error norms and output samples of a model without evaluate_grid, in more axes than a plot or a Gauss grid supports.

#include "analysis/error_norms.h"
#include "output/grid_writer.h"
#include "parallel/scratch.h"
#include "unit/problem_text.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

constexpr int AXIS_COUNT = 6;

static const char STATEMENTS[] =
    "-domain x[1..6] = 0..1\n-equation lap(u) = 1\n-boundary all: u = 0\n"
    "-exact u = sum(i = 1..6, i*x[i]) + x[5]*x[6]";

// u = x1 + 2 x2 + ... + 6 x6, whose second derivatives vanish. `data` records the highest derivative order requested.
static PetscErrorCode evaluate_points(void *data, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  for (int c = 0; c < channel_count; c++) {
    *(int *)data = MAX(*(int *)data, channels[c].order);
    for (int i = 0; i < count; i++, values++) {
      *values = 0;
      for (int axis = 0; axis < AXIS_COUNT && channels[c].order == 0; axis++)
        *values += (axis + 1) * points[i * AXIS_COUNT + axis];
    }
  }
  return 0;
}

static int get_resolution(const void *, int) { return 1000; }

static const ModelOperations OPERATIONS = {.evaluate_points = evaluate_points, .get_resolution = get_resolution};

// The error is x5 x6, with the mean square 1/9. The model has the mean 21/2 and the variance 91/12, and the mean of
// its product with x5 x6 is 10/8 + 11/6.
static void error_norms_use_quasirandom_points(void **) {
  g_autoptr(Problem) problem = make_problem(STATEMENTS);
  int highest_order = 0;
  double error = NAN, exact_square = 10.5 * 10.5 + 91.0 / 12 + 2 * (10.0 / 8 + 11.0 / 6) + 1.0 / 9;
  ASSERT_SUCCESS(
      error_norms_compute(PETSC_COMM_WORLD, problem, &(Solution){.model = {&OPERATIONS, &highest_order}}, &error));
  assert_true(is_close(error / sqrt(1 / (9 * exact_square)), 1, 1e-3));
  assert_int_equal(highest_order, 0);
}

static double read_sample(hid_t file, const char *name, const hsize_t index[3]) {
  hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT), space = H5Dget_space(dataset),
        scalar_space = H5Screate(H5S_SCALAR);
  double value = NAN;
  ASSERT_SUCCESS(H5Sselect_elements(space, H5S_SELECT_SET, 1, index));
  ASSERT_SUCCESS(H5Dread(dataset, H5T_NATIVE_DOUBLE, scalar_space, space, H5P_DEFAULT, &value));
  ASSERT_SUCCESS(H5Sclose(scalar_space) | H5Sclose(space) | H5Dclose(dataset));
  return value;
}

static void write_samples(const char *path, const OutputGrid *output_grid, Model model) {
  Hdf5Group file;
  ASSERT_SUCCESS(hdf5_create_file(PETSC_COMM_WORLD, path, &file));
  ASSERT_SUCCESS(grid_writer_write(file, output_grid, model));
  ASSERT_SUCCESS(hdf5_close_file(&file));
}

static void the_output_grid_is_a_slice(void **) {
  g_autoptr(Problem) problem = make_problem(STATEMENTS);
  Error error;
  Input *input = input_create((const char *const[]){"-output_slice", "x[2] = 0.25, x6 = 1", nullptr}, &error);
  Options *options = options_create(PETSC_COMM_WORLD, input);
  int highest_order = 0;
  Solution solution = {.model = {&OPERATIONS, &highest_order}};
  OutputGrid output_grid;
  ASSERT_SUCCESS(output_grid_read_options(options, problem, &output_grid));
  output_grid_finalise(&output_grid, &solution);
  assert_true(output_grid_count_points(&output_grid) > 1e5 && output_grid_count_points(&output_grid) < 4e5);

  g_autofree char *directory = scratch_create();
  g_autofree char *path = g_build_filename(directory, "slice.h5", nullptr);
  write_samples(path, &output_grid, solution.model);
  Hdf5Group file;
  ASSERT_SUCCESS(hdf5_open_file(PETSC_COMM_WORLD, path, &file));
  for (hsize_t k = 0; k < (hsize_t)output_grid.counts[3]; k += 3) {
    const hsize_t index[3] = {k, (k * 7) % output_grid.counts[2], (k * 5 + 1) % output_grid.counts[0]};
    double x1 = output_grid.coordinates[0][index[2]], x3 = output_grid.coordinates[2][index[1]],
           x4 = output_grid.coordinates[3][k];
    assert_true(is_close(read_sample(file.id, "fields/u/0", index), x1 + 0.5 + 3 * x3 + 4 * x4 + 2.5 + 6, 1e-14));
    assert_true(is_close(read_sample(file.id, "errors/u/0", index), -0.5, 1e-13));
    assert_true(is_close(read_sample(file.id, "residuals/1/0", index), -1, 1e-14));
  }
  ASSERT_SUCCESS(hdf5_close_file(&file));
  scratch_remove(directory);
  output_grid_clear(&output_grid);
  options_destroy(options);
  input_destroy(input);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(error_norms_use_quasirandom_points),
                                     cmocka_unit_test(the_output_grid_is_a_slice)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
