// include/pdeml.h, called from a program that has initialised PETSc itself.
#include <hdf5.h>
#include <pdeml.h>

#include "parallel/scratch.h"
#include "unit/problem_text.h"

#define ROD \
  "-domain 'x = 0..2' -time 't = 0..0.5' -equation 'u_t = k*u_xx' -initial 'u = sin(pi*x)' -boundary 'all: u = 0' "

static double compute_exact_solution(double k, const double *point) {
  return exp(-k * G_PI * G_PI * point[1]) * sin(G_PI * point[0]);
}

static Pdeml *solve_problem(MPI_Comm comm, const char *options) {
  Pdeml *pdeml;
  assert_int_equal(pdeml_read(comm, nullptr, options, &pdeml), PDEML_DONE);
  assert_int_equal(pdeml_solve(pdeml), PDEML_DONE);
  return pdeml;
}

static void assert_status(PdemlStatus status, PdemlStatus expected, const char *expected_text) {
  if (status != expected || !strstr(pdeml_message(), expected_text)) fail_msg("status %d: %s", status, pdeml_message());
}

static void evaluates_fields_and_reports_at_points(void **) {
  constexpr int COUNT = 70000;  // more than one batch of a ModelEvaluator
  Pdeml *pdeml =
      solve_problem(MPI_COMM_WORLD, ROD "-let k=0.3 -tolerance 1e-9 -report 'slope = u_x, top = maximum(u)'");
  g_autofree double *points = g_new(double, 2 * COUNT), *values = g_new(double, 2 * COUNT);
  for (int i = 0; i < COUNT; i++) points[2 * i] = 2.0 * i / (COUNT - 1), points[2 * i + 1] = 0.05 * (i % 11);
  assert_int_equal(pdeml_axis_count(pdeml), 2);
  assert_string_equal(pdeml_axis(pdeml, 1).name, "t");
  assert_true(pdeml_axis(pdeml, 0).high == 2 && !pdeml_axis(pdeml, 2).name);
  assert_int_equal(pdeml_value_count(pdeml), 2);
  assert_string_equal(pdeml_value_name(pdeml, 1), "slope");
  assert_int_equal(pdeml_evaluate(pdeml, COUNT, points, values), PDEML_DONE);
  for (int i = 0; i < 2 * COUNT; i += 2) {
    assert_true(fabs(values[i] - compute_exact_solution(0.3, points + i)) < 1e-8);
    assert_true(fabs(values[i + 1] - G_PI * compute_exact_solution(0.3, (double[]){points[i] + 0.5, points[i + 1]})) <
                1e-6);
  }
  assert_true(pdeml_figure(pdeml, "converged") == 1 && pdeml_figure(pdeml, "error_estimate") <= 1e-9);
  assert_true(fabs(pdeml_figure(pdeml, "reports.top") - compute_exact_solution(0.3, (double[]){0.5, 0.5})) < 1e-8);
  assert_true(isnan(pdeml_figure(pdeml, "reports.none.at.all")));
  pdeml_destroy(pdeml);
}

static void ranks_solve_independently_on_comm_self(void **) {
  const double point[] = {0.4, 0.3}, k = 0.1 * (1 + PetscGlobalRank);
  g_autofree char *options = g_strdup_printf(ROD "-let k=%.17g -method %s", k, PetscGlobalRank % 2 ? "fem" : "spline");
  Pdeml *pdeml = solve_problem(MPI_COMM_SELF, options);
  double value;
  assert_int_equal(pdeml_evaluate(pdeml, 1, point, &value), PDEML_DONE);
  assert_true(fabs(value - compute_exact_solution(k, point)) < 1e-5);
  pdeml_destroy(pdeml);
}

static void a_written_result_loads_with_the_same_values(void **) {
  g_autofree char *directory = scratch_create(), *options = g_strdup_printf(ROD "-let k=1 -output %s/rod", directory);
  g_autofree char *path = g_build_filename(directory, "rod.h5", nullptr);
  const double point[] = {0.7, 0.1};
  double values[2];
  Pdeml *first = solve_problem(MPI_COMM_WORLD, options), *second = solve_problem(MPI_COMM_WORLD, options), *loaded;
  assert_int_equal(pdeml_load(MPI_COMM_SELF, path, nullptr, &loaded), PDEML_DONE);
  assert_int_equal(pdeml_evaluate(first, 1, point, values), PDEML_DONE);
  assert_int_equal(pdeml_evaluate(loaded, 1, point, values + 1), PDEML_DONE);
  assert_true(fabs(values[0] - values[1]) < 1e-14);
  assert_true(pdeml_figure(loaded, "unknowns") == pdeml_figure(first, "unknowns"));
  assert_status(pdeml_solve(loaded), PDEML_BAD_INPUT, "read it again");
  pdeml_destroy(first), pdeml_destroy(second), pdeml_destroy(loaded);
  assert_status(pdeml_load(MPI_COMM_WORLD, path, "-report 'a = b'", &loaded), PDEML_BAD_INPUT, "'b'");
  assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 0);
  scratch_remove(directory);
}

static void bad_input_gives_a_message_and_a_null_handle(void **) {
  static const char *const cases[][2] = {{ROD, "'k'"},
                                         {ROD "-let k=1 -tolerence 1e-3", "did you mean -tolerance?"},
                                         {ROD "-let k=1 -spline_degree 99", "-spline_degree"},
                                         {ROD "-let k=1 -method fem -fem_degree 0", "-fem_degree"},
                                         {ROD "-let k=1 -method pinn -net_width 0", "-net_width"},
                                         {ROD "-let k=1 -method hjb", "control problems"},
                                         {ROD "-let k=1 -ksp_type none_such", "none_such"},
                                         {ROD "-let k=1 -reference absent.h5", "absent.h5"},
                                         {ROD "-let k=1 -restart", "-output"},
                                         {ROD "-let k=1 -check", "only the program"},
                                         {"-let 'k = 1", "quote"},
                                         {"-quiet true stray", "stray"},
                                         {"-opt absent.petsc", "absent.petsc"},
                                         {"-load absent.h5", "absent.h5"},
                                         {nullptr, "no problem is given"}};
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    Pdeml *pdeml;
    assert_status(pdeml_read(MPI_COMM_WORLD, nullptr, cases[i][0], &pdeml), PDEML_BAD_INPUT, cases[i][1]);
    assert_null(pdeml);
  }
}

static void rejects_points_outside_the_domain_or_differing_between_ranks(void **) {
  const char *disc = "-domain 'x = -1..1, y = -1..1' -region 'x^2 + y^2 < 1' -equation 'lap(u) = 0' -boundary all:u=x";
  double values[2];
  Pdeml *pdeml;
  assert_int_equal(pdeml_read(MPI_COMM_WORLD, nullptr, disc, &pdeml), PDEML_DONE);
  assert_status(pdeml_evaluate(pdeml, 1, (double[]){0, 0}, values), PDEML_BAD_INPUT, "not been solved");
  assert_int_equal(pdeml_solve(pdeml), PDEML_DONE);
  assert_status(pdeml_evaluate(pdeml, 2, (double[]){0, 0, 0, 1.5}, values), PDEML_BAD_INPUT,
                "point 1: y = 1.5 is outside");
  assert_status(pdeml_evaluate(pdeml, 1, (double[]){NAN, 0}, values), PDEML_BAD_INPUT, "point 0: x = nan");
  assert_status(pdeml_evaluate(pdeml, 1, (double[]){0.9, 0.9}, values), PDEML_BAD_INPUT, "outside the -region");
  if (PetscGlobalSize > 1)
    assert_status(pdeml_evaluate(pdeml, 1, (double[]){0.1 * PetscGlobalRank, 0}, values), PDEML_BAD_INPUT,
                  "different points");
  assert_int_equal(pdeml_evaluate(pdeml, 1, (double[]){0.25, 0.5}, values), PDEML_DONE);
  assert_true(fabs(values[0] - 0.25) < 1e-6);
  pdeml_destroy(pdeml);
}

static void an_unfinished_solve_has_a_reason_and_a_model(void **) {
  const double point[] = {0.5, 0.1};
  double value;
  Pdeml *pdeml;
  assert_int_equal(pdeml_read(MPI_COMM_WORLD, nullptr, ROD "-let k=1 -spline_cells 6 -tolerance 1e-12", &pdeml), 0);
  assert_status(pdeml_solve(pdeml), PDEML_UNFINISHED, "tolerance");
  assert_int_equal(pdeml_evaluate(pdeml, 1, point, &value), PDEML_DONE);
  assert_true(fabs(value - compute_exact_solution(1, point)) < 0.05);
  pdeml_destroy(pdeml);
}

static void petsc_options_are_isolated_from_the_caller(void **) {
  PetscBool leaked;
  assert_int_equal(PetscOptionsSetValue(nullptr, "-tao_type", "the_callers_own"), 0);
  pdeml_destroy(solve_problem(MPI_COMM_WORLD, ROD "-let k=1 -ksp_rtol 1e-6"));
  assert_int_equal(PetscOptionsHasName(nullptr, nullptr, "-ksp_rtol", &leaked), 0);
  assert_false(leaked);
  assert_int_equal(PetscOptionsClearValue(nullptr, "-tao_type"), 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(evaluates_fields_and_reports_at_points),
                                     cmocka_unit_test(ranks_solve_independently_on_comm_self),
                                     cmocka_unit_test(a_written_result_loads_with_the_same_values),
                                     cmocka_unit_test(bad_input_gives_a_message_and_a_null_handle),
                                     cmocka_unit_test(rejects_points_outside_the_domain_or_differing_between_ranks),
                                     cmocka_unit_test(an_unfinished_solve_has_a_reason_and_a_model),
                                     cmocka_unit_test(petsc_options_are_isolated_from_the_caller)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = (int)pdeml_start() + cmocka_run_group_tests(tests, nullptr, nullptr) + (int)pdeml_finish();
  PetscCall(PetscFinalize());
  return failures;
}
