// Every method gives the same values on many ranks as on one, whether the problem is partitioned among all ranks or is
// too small for that. Through the library, all cases share one MPI_Init.
#include <math.h>
#include <pdeml.h>

#include "parallel/scratch.h"

#define PLATE                                                                          \
  "-domain 'x = 0..1, y = 0..2' -equation '-div((1 + x*y)*grad(u)) + u^3 = 10*x + y' " \
  "-boundary 'x = 0: dn(u) = 1' -boundary 'rest: u = x*y' "
#define ROD "-domain x=0..1 -time t=0..0.3 -equation 'u_t + u*u_x = u_xx' -initial 'u = sin(pi*x)' -boundary all:u=0 "
#define CONTROL_PROBLEM                                                                                          \
  "-time t=0..1 -state x,y -control a,b -dynamics 'x_t = a, y_t = b' -noise 0.3 -domain 'x = -2..2, y = -2..2' " \
  "-running_cost 'a^2 + b^2 + cos(x)' -terminal_cost 'x^2 + y^2' -start [1,0] -start_variance 0.1 "              \
  "-precision double -hjb_judge_paths 100 -hjb_judge_steps 10 "
#define SMALL_NETWORK "-method pinn -precision double -pinn_estimate false -net_width 6 -net_layers 2 "

constexpr int POINT_COUNT = 5;
constexpr int MAX_AXES = 3;
constexpr int MAX_VALUE_COUNT = 3 * POINT_COUNT;

static const struct {
  const char *name, *options;
  double tolerance;  // on values of order one
} CASES[] = {
    {"spline, refined", ROD "-tolerance 1e-7", 1e-9},
    {"spline, partitioned", PLATE "-spline_degree 3 -spline_cells 16 -spline_share 1 -spline_solver diagonal", 1e-6},
    {"spline, factored", PLATE "-spline_degree 3 -spline_cells 9 -spline_share 1 -spline_solver sparse", 1e-6},
    {"spline, fewer cells than ranks", ROD "-spline_degree 3 -spline_cells 3,1 -windows 1 -spline_share 1", 1e-6},
    {"fem, refined", ROD "-method fem -tolerance 1e-5", 1e-9},
    {"fem, partitioned", PLATE "-method fem -fem_degree 2 -fem_cells 12 -fem_share 1 -fem_estimate false", 1e-7},
    {"fem, fewer cells than ranks", ROD "-method fem -fem_cells 5 -fem_steps 2 -fem_share 1 -fem_estimate false", 1e-7},
    {"pinn, Adam on fewer points than ranks",
     ROD SMALL_NETWORK "-train_recipe classic -train_steps 20 -train_refine_steps 0 -train_points 40", 1e-10},
    {"pinn, Levenberg-Marquardt", PLATE SMALL_NETWORK "-train_refine_steps 4", 1e-7},
    {"hjb, partitioned", CONTROL_PROBLEM "-train_steps 60 -hjb_paths 128", 1e-9},
    {"hjb, fewer paths than ranks", CONTROL_PROBLEM "-train_steps 10 -hjb_paths 5 -train_recipe classic", 1e-9},
};

static void abort_unless(bool condition) {
  if (condition) return;
  fprintf(stderr, "%s\n", pdeml_message());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void evaluate_and_destroy(Pdeml *pdeml, double *values) {
  double points[POINT_COUNT * MAX_AXES];
  for (int i = 0; i < POINT_COUNT * pdeml_axis_count(pdeml); i++) {
    const PdemlAxis axis = pdeml_axis(pdeml, i % pdeml_axis_count(pdeml));
    points[i] = axis.low + (axis.high - axis.low) * fmod(0.618 * (i + 1), 1);
  }
  abort_unless(pdeml_evaluate(pdeml, POINT_COUNT, points, values) == PDEML_DONE);
  pdeml_destroy(pdeml);
}

static void solve_and_evaluate(MPI_Comm comm, const char *options, double *values) {
  Pdeml *pdeml;
  abort_unless(pdeml_read(comm, nullptr, options, &pdeml) == PDEML_DONE);
  const PdemlStatus status = pdeml_solve(pdeml);
  abort_unless(status == PDEML_DONE || status == PDEML_UNFINISHED);
  evaluate_and_destroy(pdeml, values);
}

// On rank 0: solves the case serially, and also loads the result that all ranks wrote.
static bool agrees_with_serial(int index, const char *directory, const double *parallel) {
  g_autofree char *path = g_strdup_printf("%s/%d.h5", directory, index);
  double serial[MAX_VALUE_COUNT] = {0}, stored[MAX_VALUE_COUNT] = {0}, distance = 0, norm = 0;
  Pdeml *loaded;
  solve_and_evaluate(MPI_COMM_SELF, CASES[index].options, serial);
  abort_unless(pdeml_load(MPI_COMM_SELF, path, nullptr, &loaded) == PDEML_DONE);
  evaluate_and_destroy(loaded, stored);
  for (int i = 0; i < MAX_VALUE_COUNT; i++) {
    distance = hypot(distance, hypot(parallel[i] - serial[i], stored[i] - serial[i]));
    norm = hypot(norm, serial[i]);
  }
  printf("%s: %.1e from the values on one rank, whose norm is %.2g\n", CASES[index].name, distance, norm);
  return distance <= CASES[index].tolerance && norm > 0.01;
}

int main(void) {
  double parallel[G_N_ELEMENTS(CASES)][MAX_VALUE_COUNT] = {{0}};
  int failures = 0;
  abort_unless(pdeml_start() == PDEML_DONE);
  g_autofree char *directory = scratch_create();
  for (int i = 0; i < (int)G_N_ELEMENTS(CASES); i++) {
    g_autofree char *options = g_strdup_printf("%s -output %s/%d -output_grid 9", CASES[i].options, directory, i);
    solve_and_evaluate(MPI_COMM_WORLD, options, parallel[i]);
  }
  for (int i = 0; i < (int)G_N_ELEMENTS(CASES) && is_root(MPI_COMM_WORLD); i++)
    failures += !agrees_with_serial(i, directory, parallel[i]);
  scratch_remove(directory);
  return failures + (int)pdeml_finish();
}
