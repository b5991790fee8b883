// Checks cut-cell quadrature against closed-form volumes and areas, and against the divergence theorem.
#include "problem/boundary_coverage.h"
#include "problem/term_quadrature.h"
#include "problem_text.h"

#define SQUARE "-domain x = -1..1, y = -1..1\n"
#define CUBE "-domain x = -1..1, y = -1..1, z = -1..1\n"
#define LAPLACE "\n-equation lap(u) = 0\n-boundary all: u = 0"

constexpr int TRIAL_COUNT = 200;

typedef struct {
  double volume, area;
  double divergence, flux;  // the integrals of div F and F·n for F = (e^x sin y, x y^2, z^3 + x z)
} RegionIntegrals;

static void get_grid_cell(int dimension, int cells, int number, double *low, double *high) {
  for (int axis = 0; axis < dimension; axis++, number /= cells)
    low[axis] = -1 + 2.0 * (number % cells) / cells, high[axis] = -1 + 2.0 * (number % cells + 1) / cells;
}

static void accumulate_points(RegionIntegrals *integrals, int dimension, const GArray *points, bool on_boundary) {
  for (guint i = 0; i < points->len; i++) {
    const CutPoint *point = &g_array_index(points, CutPoint, i);
    const double x = point->position[0], y = point->position[1] + (dimension < 2), z = point->position[2],
                 *n = point->normal;
    assert_true(point->weight > 0);
    if (on_boundary) {
      integrals->area += point->weight;
      integrals->flux += point->weight * (exp(x) * sin(y) * n[0] + x * y * y * n[1] + (z * z * z + x * z) * n[2]);
    } else {
      integrals->volume += point->weight;
      integrals->divergence +=
          point->weight * (exp(x) * sin(y) + (dimension > 1) * 2 * x * y + (dimension > 2) * (3 * z * z + x));
    }
  }
}

static RegionIntegrals integrate_terms(const Problem *problem, int cells, int count) {
  RegionIntegrals integrals = {};
  g_autoptr(GArray) points = g_array_new(false, false, sizeof(CutPoint));
  for (int i = 0; i < problem->term_count; i++) {
    g_autoptr(TermQuadrature) support = term_quadrature_create(problem, &problem->terms[i]);
    for (int number = 0; number < pow(cells, problem->space_count); number++) {
      double low[3], high[3];
      get_grid_cell(problem->space_count, cells, number, low, high);
      term_quadrature_append_points(support, low, high, count, g_array_set_size(points, 0));
      accumulate_points(&integrals, problem->space_count, points, i > 0);
    }
  }
  return integrals;
}

static void assert_integrals(const char *name, int cells, RegionIntegrals integrals, double volume, double area,
                             double tolerance) {
  if (is_close(integrals.volume, volume, tolerance) && (isnan(area) || is_close(integrals.area, area, tolerance)) &&
      is_close(integrals.flux, integrals.divergence, tolerance))
    return;
  fail_msg("%s\non %d cells: errors of %g in volume, %g in area and %g in flux", name, cells, integrals.volume - volume,
           integrals.area - area, integrals.flux - integrals.divergence);
}

// Grids of 4 and 10 cells have lines that are tangent to the circles and coincide with the straight edges.
static void test_2d_rules_are_exact_to_rounding([[maybe_unused]] void **state) {
  const double lens = 2 * G_PI / 3 - sqrt(3) / 2;
  const struct {
    const char *text;
    double volume, area;
  } cases[] = {
      {"-domain x = -1..1\n-region abs(x) > 0.5 or 0 < x < 0.1" LAPLACE, 1.1, 6},
      {SQUARE "-region x^2 + y^2 < 0.25" LAPLACE, G_PI / 4, G_PI},
      {SQUARE "-region x^2 + y^2 < 1" LAPLACE, G_PI, 2 * G_PI},
      {SQUARE "-region (abs(x) - 0.6)^2 + (abs(y) - 0.6)^2 > 0.04" LAPLACE, 4 - 0.16 * G_PI, 8 + 1.6 * G_PI},
      {SQUARE "-region (x - 0.31)^2 + (y - 0.77)^2 > 1e-8" LAPLACE, 4 - 1e-8 * G_PI, 8 + 2e-4 * G_PI},
      {SQUARE "-region x < 0 or y > 0" LAPLACE, 3, 8},
      {SQUARE "-region x*y > 0" LAPLACE, 2, 8},
      {SQUARE "-region x > -1, y <= 1" LAPLACE, 4, 8},
      {SQUARE "-region abs(x) + abs(y) < 0.8" LAPLACE, 1.28, 3.2 * G_SQRT2},
      {SQUARE "-region max(abs(x), abs(y)) > 0.5" LAPLACE, 3, 12},
      {SQUARE "-region (x - 0.25)^2 + y^2 < 0.25\n-region x^2 + x/2 + y^2 < 3/16" LAPLACE, lens / 4, 2 * G_PI / 3},
      {SQUARE "-region (x + 1)^2 + (y + 1)^2 < 4, (x + 1)^2 + (y + 1)^2 > 1" LAPLACE, 0.75 * G_PI, 2 + 1.5 * G_PI},
      {SQUARE "-region (mod(x, 1) - 0.5)^2 + y^2 > 0.09" LAPLACE, 4 - 0.18 * G_PI, 8 + 1.2 * G_PI},
      {SQUARE "-region sqrt(x^2 + y^2) < 0.6 + 0.2*cos(5*atan2(y, x))" LAPLACE, 0.38 * G_PI, NAN},
      {SQUARE "-region x^2 + y^2 < 0.64 and atan2(y, x) > 1" LAPLACE, 0.32 * (G_PI - 1), 0.8 * (G_PI + 1)},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Problem) problem = make_problem(cases[i].text);
    for (int cells = 1; cells <= 10; cells += 3)
      assert_integrals(cases[i].text, cells, integrate_terms(problem, cells, 11), cases[i].volume, cases[i].area,
                       1e-10);
  }
}

static void test_3d_rules_have_high_order([[maybe_unused]] void **state) {
  const struct {
    const char *text;
    double volume, area;
  } cases[] = {
      {CUBE "-region x^2 + y^2 + z^2 < 1" LAPLACE, 4 * G_PI / 3, 4 * G_PI},
      {CUBE "-region x^2 + y^2 < 0.25 and abs(z) < 0.7" LAPLACE, 0.35 * G_PI, 1.9 * G_PI},
      {CUBE "-region x^2 + y^2 + z^2 < 0.81 and x + 2*y + 3*z > 0" LAPLACE, 0.486 * G_PI, 2.43 * G_PI},
      {CUBE "-region abs(x) + abs(y) + abs(z) < 0.9" LAPLACE, 0.972, 3.24 * sqrt(3)},
      {CUBE "-region x < 0 or y < 0 or z < 0" LAPLACE, 7, 24},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Problem) problem = make_problem(cases[i].text);
    for (int cells = 3; cells <= 4; cells++)
      assert_integrals(cases[i].text, cells, integrate_terms(problem, cells, 5), cases[i].volume, cases[i].area, 1e-6);
  }
}

// Returns a problem on unions and intersections of balls and half-spaces, often tangent to each other or to the grid.
static char *create_random_region(GRand *random, int dimension) {
  GString *text = g_string_new(dimension == 2 ? SQUARE "-region " : CUBE "-region ");
  for (int piece = 0, count = g_rand_int_range(random, 1, 5); piece < count; piece++) {
    const bool is_ball = g_rand_boolean(random), is_round = g_rand_boolean(random);
    if (piece > 0) g_string_append(text, g_rand_boolean(random) ? " or " : " and ");
    for (int axis = 0; axis <= dimension; axis++) {
      const double any = g_rand_double_range(random, -1, 1), number = is_round ? round(4 * any) / 4 : any;
      if (axis == dimension) {
        g_string_append_printf(text, "0 %c (%.17g)^2", g_rand_boolean(random) ? '<' : '>', number);
      } else {
        g_string_append_printf(text, is_ball ? "(%c - %.17g)^2 + " : "%c*%.17g + ", "xyz"[axis], number);
      }
    }
  }
  return g_string_free(g_string_append(text, LAPLACE), FALSE);
}

static void test_random_regions_satisfy_divergence_theorem([[maybe_unused]] void **state) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  int valid_count = 0;
  for (int trial = 0; trial < TRIAL_COUNT; trial++) {
    const bool is_3d = trial % 20 == 0;
    Error error;
    g_autofree char *text = create_random_region(random, 2 + is_3d);
    g_autoptr(Problem) problem = try_problem(text, &error);
    if (!problem) continue;
    const int count = is_3d ? 4 : 9;
    const RegionIntegrals expected = integrate_terms(problem, 1 + 2 * is_3d, count);
    assert_integrals(text, 4, integrate_terms(problem, 4, count), expected.volume, expected.area, is_3d ? 1e-5 : 1e-7);
    valid_count++;
  }
  assert_true(valid_count > TRIAL_COUNT / 2);
}

static double measure_boundary_length(const Problem *problem, int term) {
  g_autoptr(TermQuadrature) support = term_quadrature_create(problem, &problem->terms[term]);
  g_autoptr(GArray) points = g_array_new(false, false, sizeof(CutPoint));
  RegionIntegrals integrals = {};
  term_quadrature_append_points(support, (double[]){-1, -1}, (double[]){1, 1}, 10, points);
  accumulate_points(&integrals, 2, points, true);
  return integrals.area;
}

static void test_selectors_partition_boundary([[maybe_unused]] void **state) {
  g_autoptr(Problem) problem = make_problem(
      SQUARE
      "-region rim: x^2 + y^2 < 0.81\n-region hole: x^2 + y^2 > 0.25\n-region x < 0\n-equation lap(u) = 0\n"
      "-boundary hole: u = 0\n-boundary rim and y > 0.45: u = 1\n-boundary x = 0: u = 2\n-boundary rest: dn(u) = 0");
  const double lengths[] = {G_PI / 2, 0.3 * G_PI, 0.8, 0.6 * G_PI};
  assert_int_equal(problem->term_count, 5);
  for (int i = 0; i < 4; i++) assert_true(is_close(measure_boundary_length(problem, i + 1), lengths[i], 1e-10));
}

static bool contains_point(Geometry *geometry, double x, double y) {
  bool inside;
  geometry_contains(geometry, 1, (const double *[]){&x, &y}, &inside);
  return inside;
}

static void assert_is_l_shape(Geometry *geometry) {
  assert_true(contains_point(geometry, 0.5, -1e-10) && contains_point(geometry, 1 + 1e-10, 0) &&
              contains_point(geometry, 0, 0));
  assert_false(contains_point(geometry, 0.5, -1e-8) || contains_point(geometry, -1 - 1e-8, 0) ||
               contains_point(geometry, NAN, 0));
  assert_int_equal(geometry_classify(geometry, (double[]){-1, -0.5}, (double[]){0, 0.5}), CELL_INSIDE);
  assert_int_equal(geometry_classify(geometry, (double[]){0, -1}, (double[]){1, 0}), CELL_OUTSIDE);
  assert_int_equal(geometry_classify(geometry, (double[]){-1, -1}, (double[]){0.01, 0}), CELL_CUT);
  g_autoptr(GArray) corners = geometry_find_reentrant_corners(geometry);
  assert_int_equal(corners->len, 1);
  const ReentrantCorner *corner = &g_array_index(corners, ReentrantCorner, 0);
  assert_true(hypot(corner->position[0], corner->position[1]) < 1e-12 && is_close(corner->angle, 1.5 * G_PI, 1e-6));
}

static void test_reentrant_corners_are_found([[maybe_unused]] void **state) {
  g_autoptr(Problem) l_shape = make_problem(SQUARE "-region x < 0 or y > 0" LAPLACE);
  assert_is_l_shape(l_shape->geometry);
  const struct {
    const char *text;
    guint min_count, max_count;
    double angle;
  } cases[] = {
      {SQUARE "-region (x - 0.25)^2 + y^2 < 0.25 or (x + 0.25)^2 + y^2 < 0.25" LAPLACE, 2, 2, 4 * G_PI / 3},
      {SQUARE "-region abs(x) + abs(y) > 0.5" LAPLACE, 4, 4, 1.5 * G_PI},
      {SQUARE "-region abs(x) + abs(y) < 0.5, x^2 + y^2 > 0.01" LAPLACE, 0, 0, 0},
      {CUBE "-region x + z < 0 or y > 0" LAPLACE, 1, 100, 1.5 * G_PI},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Problem) problem = make_problem(cases[i].text);
    g_autoptr(GArray) corners = geometry_find_reentrant_corners(problem->geometry);
    assert_in_range(corners->len, cases[i].min_count, cases[i].max_count);
    for (guint k = 0; k < corners->len; k++)
      assert_true(is_close(g_array_index(corners, ReentrantCorner, k).angle, cases[i].angle, 1e-5));
  }
}

static void test_simplices_are_clipped_exactly([[maybe_unused]] void **state) {
  static const double L_SHAPE[] = {0, 0, 1, 0, 1, 1, -1, 1, -1, -1, 0, -1};
  static const double PYRAMID[] = {0.9, 0, 0, 0, 0.9, 0, -0.9, 0, 0, 0, -0.9, 0, 0, 0, 0.9};
  const struct {
    const char *text;
    Simplices simplices;
    double volume, area;
  } cases[] = {
      {SQUARE "-mesh m" LAPLACE, {2, 6, 4, 0, L_SHAPE, .cells = (int[]){0, 1, 2, 0, 3, 2, 0, 3, 4, 0, 4, 5}}, 3, 8},
      {CUBE "-mesh m" LAPLACE,
       {3, 5, 2, 0, PYRAMID, .cells = (int[]){0, 1, 2, 4, 0, 3, 2, 4}},
       0.486,
       1.62 * (1 + sqrt(3))},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Problem) problem = make_problem(cases[i].text);
    problem->geometry = geometry_create_simplicial(&cases[i].simplices);
    for (int cells = 1; cells <= 4; cells++)
      assert_integrals(cases[i].text, cells, integrate_terms(problem, cells, 8), cases[i].volume, cases[i].area, 1e-11);
    if (i == 0) assert_is_l_shape(problem->geometry);
  }
  g_autoptr(Problem) problem = make_problem(SQUARE "-mesh m\n-equation lap(u) = 0\n-boundary notch: u = 0");
  Simplices grouped = cases[0].simplices;
  grouped.face_count = 2, grouped.faces = (int[]){1, 0, 0, 5}, grouped.groups = (guint64[]){1, 1};
  problem->geometry = geometry_create_simplicial(&grouped);
  assert_true(is_close(measure_boundary_length(problem, 1), 2, 1e-13));
  Error error;
  assert_false(problem_check_mesh(problem, &error));
  assert_non_null(strstr(error.message, "missing boundary condition"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_2d_rules_are_exact_to_rounding),
      cmocka_unit_test(test_3d_rules_have_high_order),
      cmocka_unit_test(test_random_regions_satisfy_divergence_theorem),
      cmocka_unit_test(test_selectors_partition_boundary),
      cmocka_unit_test(test_reentrant_corners_are_found),
      cmocka_unit_test(test_simplices_are_clipped_exactly),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
