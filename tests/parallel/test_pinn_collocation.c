// Tests the PINN loss: its derivatives against finite differences, merged operators against separate derivatives, hard
// constraints, and independence of the number of ranks.
#include "methods/pinn/loss/collocation.h"
#include "methods/pinn/loss/operators.h"
#include "unit/problem_text.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

typedef struct {
  const char *statements, *options;
  int hard_constraint_count;  // expected number of terms that the ansatz satisfies
} CollocationCase;

#define BURGERS "-domain x = -1..1\n-time t = 0..1\n-equation u_t + u*u_x = u_xx/10\n-initial u = -sin(pi*x)\n"
#define WAVES                                                                                                \
  "-domain x = 0..1, y = 0..2\n-time t = 0..1\n-periodic x\n-fields u, v\n-equation u_tt = lap(u) - u*v_x\n" \
  "-equation v_t = (1 + y)*lap(v) + u_xy\n-initial u = y*sin(2*pi*x), u_t = y^2, v = 1\n"                    \
  "-boundary y = 0: u = 0, v = 1 + t\n-boundary y = 2 and x < 0.5: u = v, v = 0\n-boundary rest: dn(u) = 0, dn(v) = v"

static const CollocationCase cases[] = {
    {BURGERS "-boundary all: u = 0", "-net_activation sin", 3},
    {BURGERS "-boundary all: u = 1", "-net_architecture resnet", 2},  // the data are incompatible at the corners
    {BURGERS "-boundary all: u = t", "-pinn_ansatz coupled", 0},
    {WAVES, "-net_per_field", 5},
    {WAVES, "-train_recipe classic -train_boundary_weight 3", 0},
    {WAVES, "-train_recipe classic -net_per_field -pinn_ansatz coupled", 0},
    {"-domain x = 0..2, y = 0..1\n-let g = exp(x)*cos(2*y)\n-equation lap(lap(u)) + u*u_xx = 1\n"
     "-boundary all: u = g, dn(u) = dn(g)",
     "-net_activation sigmoid", 8},
    {"-domain x = 0..1, y = 0..1\n-equation lap(u) = if(u_xx > 0, 1, 2)\n-boundary all: u = abs(x - 0.5)",
     "-net_activation logcosh", 2},
    {"-domain x[1..6] = 0..1\n-equation lap(u) = u^2\n-boundary all: u = x[1]", "-seed 2", 0},
};

typedef struct {
  Problem *problem;
  PinnOptions options;
  Formulation *formulation;
  Ansatz *ansatz;
} PinnFixture;

static void fixture_create(CollocationCase test_case, PinnFixture *fixture) {
  Error error;
  g_autofree char *text = g_strconcat("-net_layers 2 -net_width 4 ", test_case.options, nullptr);
  g_auto(GStrv) words = g_strsplit(text, " ", 0);
  Input *input = input_create((const char *const *)words, &error);
  fixture->problem = make_problem(test_case.statements);
  const SolveContext context = {.comm = PETSC_COMM_WORLD,
                                .problem = fixture->problem,
                                .options = options_create(PETSC_COMM_WORLD, input),
                                .deadline = INFINITY};
  ASSERT_SUCCESS(pinn_options_read(&context, &fixture->options));
  options_destroy(context.options);
  input_destroy(input);
  fixture->formulation = formulation_create(fixture->problem, &fixture->options, 0, 1, nullptr);
  fixture->ansatz = formulation_create_ansatz(fixture->formulation, 0);
  for (int k = 0; k < fixture->ansatz->network_count; k++)
    network_initialise(fixture->ansatz->networks[k], (WeightInitialisation){1, 1, 0.5}, (RandomStream){1, k, 0});
}

static void fixture_clear(PinnFixture *fixture) {
  ansatz_destroy(fixture->ansatz);
  formulation_destroy(fixture->formulation);
  problem_destroy(fixture->problem);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PinnFixture, fixture_clear)

static const PointCounts COUNTS = {301, 100, 50};
static const RandomStream STREAM = {4, PURPOSE_BATCH, 9};

static double evaluate_perturbed_loss(const PinnFixture *fixture, Collocation *collocation, double *weights, int index,
                                      double change) {
  Loss loss;
  const double original = weights[index];
  weights[index] += change;
  ansatz_set_weights(fixture->ansatz, collocation_get_networks(collocation), weights);
  ASSERT_SUCCESS(collocation_evaluate(collocation, &loss, nullptr));
  weights[index] = original;
  ansatz_set_weights(fixture->ansatz, collocation_get_networks(collocation), weights);
  return loss_get_total(loss);
}

// Returns 2 Jᵀ r, followed by |r|².
static double *compute_gradient_from_jacobian(Collocation *collocation, int count) {
  const int rows = collocation_count_rows(collocation);
  g_autofree double *residuals = g_new(double, rows), *jacobian = g_new(double, rows *count);
  double *sums = g_new0(double, count + 1);
  for (int i = 0; i < rows * count; i++) jacobian[i] = NAN;
  collocation_compute_rows(collocation, 0, rows, residuals, rows, jacobian);
  for (int row = 0; row < rows; row++) {
    for (int w = 0; w < count; w++) sums[w] += 2 * jacobian[w * rows + row] * residuals[row];
    sums[count] += residuals[row] * residuals[row];
  }
  ASSERT_SUCCESS(MPI_Allreduce(MPI_IN_PLACE, sums, count + 1, MPI_DOUBLE, MPI_SUM, PETSC_COMM_WORLD));
  return sums;
}

static void check_derivatives(const PinnFixture *fixture, LossKind kind, bool differentiable) {
  g_autoptr(Collocation) collocation =
      collocation_create(PETSC_COMM_WORLD, fixture->formulation, fixture->ansatz, kind);
  if (!collocation) return;
  const int count = ansatz_count_weights(fixture->ansatz, collocation_get_networks(collocation));
  g_autofree double *weights = g_new(double, count);
  const double *borrowed, step = 1e-5;
  Loss loss;
  ansatz_get_weights(fixture->ansatz, collocation_get_networks(collocation), weights);
  collocation_sample_fixed(collocation, COUNTS, SAMPLING_LATIN, STREAM);
  ASSERT_SUCCESS(collocation_evaluate(collocation, &loss, &borrowed));
  g_autofree double *gradient = g_memdup2(borrowed, count * sizeof *borrowed);
  g_autofree double *from_jacobian = compute_gradient_from_jacobian(collocation, count);
  const double size = loss_get_total(loss);
  assert_true(is_close(from_jacobian[count] / size, 1, 1e-12));
  for (int w = 0; w < count; w++) assert_true(is_close(from_jacobian[w] / size, gradient[w] / size, 1e-11));
  for (int w = 0; w < count && differentiable; w += 5) {
    const double difference = evaluate_perturbed_loss(fixture, collocation, weights, w, step) -
                              evaluate_perturbed_loss(fixture, collocation, weights, w, -step);
    assert_true(is_close(difference / (2 * step * size), gradient[w] / size, 1e-6));
  }
}

static void test_derivatives_match_finite_differences([[maybe_unused]] void **state) {
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_auto(PinnFixture) fixture;
    fixture_create(cases[i], &fixture);
    for (LossKind kind = LOSS_KIND_MAIN; kind <= LOSS_KIND_INITIAL; kind++)
      check_derivatives(&fixture, kind, !strstr(cases[i].statements, "if("));
  }
}

static double evaluate_at(const PinnFixture *fixture, const double *point, Expr e) {
  g_autofree double **coordinates = rows_create(fixture->problem->axis_count, 1);
  double value;
  for (int axis = 0; axis < fixture->problem->axis_count; axis++) coordinates[axis][0] = point[axis];
  ansatz_evaluate(fixture->ansatz, 1, coordinates, 1, &e, (double *[]){&value});
  return value;
}

// Evaluates one channel, and checks it against a central difference of the next lower derivative.
static double evaluate_channel(const PinnFixture *fixture, double *point, Expr variable) {
  const double value = evaluate_at(fixture, point, variable), step = 1e-5;
  Channel lower;
  expr_is_channel(fixture->problem->graph, variable, &lower);
  if (lower.order == 0) return value;
  const int axis = lower.axes[--lower.order];
  lower.axes[lower.order] = 0;
  double difference = 0;
  for (int sign = -1; sign <= 1; sign += 2) {
    point[axis] += sign * step;
    difference += sign * evaluate_at(fixture, point, expr_channel(fixture->problem->graph, lower));
    point[axis] -= sign * step;
  }
  assert_true(is_close(difference / (2 * step), value, 1e-5));
  return value;
}

static void test_merged_operators_match_separate_derivatives([[maybe_unused]] void **state) {
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_auto(PinnFixture) fixture;
    fixture_create(cases[i], &fixture);
    Graph *graph = fixture.problem->graph;
    for (int sample = 0; sample < 6; sample++) {
      const Term *term = &fixture.problem->terms[sample % fixture.problem->field_count];
      g_autoptr(GArray) inputs = expr_collect_channels(graph, 1, &term->residual);
      double point[8], values[32];
      for (int axis = 0; axis < 8; axis++) point[axis] = random_uniform(STREAM, 8 * sample + axis);
      for (guint k = 0; k < inputs->len; k++)
        values[k] = evaluate_channel(&fixture, point, g_array_index(inputs, Expr, k));
      for (int axis = 0; axis < fixture.problem->axis_count; axis++) {
        values[inputs->len] = point[axis];
        g_array_append_vals(inputs, &(Expr){expr_axis(graph, axis)}, 1);
      }
      assert_true(is_close(evaluate_at(&fixture, point, term->residual),
                           evaluate_at_point(graph, term->residual, inputs->len, (Expr *)inputs->data, values), 1e-10));
    }
  }
}

// Returns the number of jet channels that the equations need, after each is multiplied by a constant and a point's
// weight.
static int count_jet_channels(const char *statements) {
  g_autoptr(Problem) problem = make_problem(statements);
  Graph *graph = problem->graph;
  Expr roots[3];
  for (int i = 0; i < problem->field_count; i++) {
    const Expr weight = expr_multiply(graph, expr_constant(graph, 0.3 + i), expr_axis(graph, problem->axis_count));
    roots[i] = expr_multiply(graph, weight, problem->terms[i].residual);
  }
  g_autoptr(GArray) usages = operator_usages_find(graph, problem->field_count, roots, 0, problem->field_count);
  Jet *jet = operator_usages_create_jet(usages);
  const int count = jet->channel_count;
  jet_destroy(jet);
  return count;
}

static void test_linear_operator_takes_one_channel([[maybe_unused]] void **state) {
  assert_int_equal(count_jet_channels(BURGERS "-boundary all: u = 0"), 3);
  assert_int_equal(count_jet_channels("-domain x[1..50] = 0..1\n-equation exp(u)*lap(u) = 1\n-boundary all: u = 0"),
                   52);
  assert_int_equal(
      count_jet_channels("-domain x = 0..1, y = 0..1\n-time t = 0..1\n-periodic x, y\n-fields u, v, p\n"
                         "-equation u_t + u*u_x + v*u_y + p_x = lap(u)/70, v_t + u*v_x + v*v_y + p_y = lap(v)/70\n"
                         "-equation u_x + v_y = 0\n-initial u = 1, v = 0"),
      4);
}

static void test_hard_constraints_hold_for_any_weights([[maybe_unused]] void **state) {
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_auto(PinnFixture) fixture;
    fixture_create(cases[i], &fixture);
    int hard_constraint_count = 0;
    for (int k = 0; k < fixture.problem->term_count; k++) {
      const Term *term = &fixture.problem->terms[k];
      if (fixture.formulation->roles[k] != ROLE_HARD_CONSTRAINT) continue;
      double point[] = {0.31, 0.77, 0.52};
      point[term->axis] = sampling_domain_get_side(fixture.formulation->box, term->axis, term->side).coordinate;
      assert_true(is_close(evaluate_at(&fixture, point, term->residual), 0, 1e-12));
      hard_constraint_count++;
    }
    assert_int_equal(hard_constraint_count, cases[i].hard_constraint_count);
  }
}

static double evaluate_loss(MPI_Comm comm, const PinnFixture *fixture, Sampling sampling, bool by_residual) {
  g_autoptr(Collocation) collocation = collocation_create(comm, fixture->formulation, fixture->ansatz, LOSS_KIND_MAIN);
  Loss loss;
  if (by_residual)
    ASSERT_SUCCESS(collocation_sample_adaptively(collocation, COUNTS, sampling, STREAM));
  else
    collocation_sample(collocation, COUNTS, sampling, STREAM);
  ASSERT_SUCCESS(collocation_evaluate(collocation, &loss, nullptr));
  return loss_get_total(loss);
}

static void test_loss_is_independent_of_sampling_and_ranks([[maybe_unused]] void **state) {
  g_auto(PinnFixture) fixture;
  fixture_create(cases[3], &fixture);
  for (Sampling sampling = SAMPLING_UNIFORM; sampling <= SAMPLING_HAMMERSLEY; sampling++) {
    double losses[2];
    for (int by_residual = 0; by_residual < 2; by_residual++) {
      losses[by_residual] = evaluate_loss(PETSC_COMM_WORLD, &fixture, sampling, by_residual);
      assert_true(
          is_close(losses[by_residual] / evaluate_loss(PETSC_COMM_SELF, &fixture, sampling, by_residual), 1, 1e-12));
    }
    assert_true(losses[1] != losses[0] && is_close(losses[1] / losses[0], 1, 0.2));
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_derivatives_match_finite_differences),
                                     cmocka_unit_test(test_merged_operators_match_separate_derivatives),
                                     cmocka_unit_test(test_linear_operator_takes_one_channel),
                                     cmocka_unit_test(test_hard_constraints_hold_for_any_weights),
                                     cmocka_unit_test(test_loss_is_independent_of_sampling_and_ranks)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
