#include "control/value_ansatz.h"

#include <math.h>

// Indices of the coefficients of every base except BASE_QUADRATIC: w, the time-dependent constant in B, m, and two time
// features. BASE_DDP appends z̄, p, the lower triangle of P, and its feature scales.
enum { TERMINAL_WEIGHT, OFFSET, AMPLITUDE, LINEAR_TIME, LOG_TIME, COMMON_COUNT };

typedef struct {
  int max_polynomial_features;
  double amplitude_rise_divisor;  // m rises from 0 at T over the layer thickness, or at least over duration / this
  double time_feature_scale;      // range of the two time features
  double log_time_offset;         // centres the logarithmic time feature
  double difference_step;         // for the time derivatives of the coefficients, relative to τ + h
  double max_grid_power;          // q of the graded time grid
  double grid_power_scale;        // q is at most this over log(1 + duration / h)
} ValueAnsatzParameters;

static constexpr ValueAnsatzParameters PARAMETERS = {
    .max_polynomial_features = 8,
    .amplitude_rise_divisor = 20,
    .time_feature_scale = 3,
    .log_time_offset = 0.7,
    .difference_step = 1e-5,
    .max_grid_power = 0.5,
    .grid_power_scale = 2,
};

static int count_feature_scales(int state_count) {
  return state_count + (state_count <= DDP_MAX_MIXED_STATES ? state_count * state_count : 0);
}

ValueAnsatz value_ansatz_create(const Problem *problem, ValueBase base) {
  const int state_count = problem->space_count;
  const Axis *time = &problem->axes[problem->time_axis];
  return (ValueAnsatz){
      base, .layer_thickness = time->high - time->low, .output_scale = 1,
      .feature_statistics = g_array_new(FALSE, FALSE, sizeof(double)),
      .ddp = {hermite_curve_create(state_count + 1), hermite_curve_create(1 + state_count + state_count * state_count),
              hermite_curve_create(count_feature_scales(state_count))}};
}

void value_ansatz_clear(ValueAnsatz *ansatz) {
  g_clear_pointer(&ansatz->feature_statistics, g_array_unref);
  hermite_curve_clear(&ansatz->ddp.trajectory);
  hermite_curve_clear(&ansatz->ddp.expansion);
  hermite_curve_clear(&ansatz->ddp.feature_scales);
}

int value_ansatz_count_coefficients(const Problem *problem, const ValueAnsatz *ansatz) {
  const int state_count = problem->space_count;
  if (ansatz->base != BASE_DDP) return ansatz->base == BASE_QUADRATIC ? 0 : COMMON_COUNT;
  return COMMON_COUNT + 2 * state_count + state_count * (state_count + 1) / 2 + count_feature_scales(state_count);
}

int value_ansatz_count_parameters(const Problem *problem, const ValueAnsatz *ansatz) {
  return ansatz->rank ? (ansatz->rank + 1) * problem->axis_count : 0;
}

// Coefficients

// Computes the coefficients of Q − w Q(T), expanded about z̄(t). The diagonal of P is halved, so that a sum over the
// lower triangle gives ½ δᵀPδ.
static void compute_ddp_coefficients(const DdpSolution *ddp, int state_count, double time, double *coefficients) {
  g_autofree double *expansion = g_new(double, ddp->expansion.dimension), *state = g_new(double, state_count + 1);
  hermite_curve_evaluate(&ddp->expansion, time, expansion, nullptr);
  hermite_curve_evaluate(&ddp->trajectory, time, state, nullptr);
  const double *final_expansion = hermite_curve_get_knot(&ddp->expansion, 0) + 1;
  const double *final_state =
      hermite_curve_get_knot(&ddp->trajectory, hermite_curve_get_knot_count(&ddp->trajectory) - 1) + 1;
  const double weight = coefficients[TERMINAL_WEIGHT];
  double *centre = coefficients + COMMON_COUNT, *gradient = centre + state_count, *next = gradient + state_count;
  coefficients[OFFSET] = expansion[0] - weight * final_expansion[0];
  for (int i = 0; i < state_count; i++) {
    const int row = 1 + state_count + i * state_count;
    double gradient_change = 0;
    for (int j = 0; j < state_count; j++) gradient_change += final_expansion[row + j] * (state[j] - final_state[j]);
    centre[i] = state[i];
    gradient[i] = expansion[1 + i] - weight * (final_expansion[1 + i] + gradient_change);
    coefficients[OFFSET] -= weight * (final_expansion[1 + i] + gradient_change / 2) * (state[i] - final_state[i]);
    for (int j = 0; j <= i; j++)
      *next++ = (expansion[row + j] - weight * final_expansion[row + j]) * (j == i ? 0.5 : 1);
  }
  hermite_curve_evaluate(&ddp->feature_scales, time, next, nullptr);
}

// If the control is cheap, a quadratic G decays like h/(h + τ), and its quartic part like the fourth power of that.
// Diffusion smooths G, so the weight of BASE_TERMINAL also vanishes at the initial time.
static void compute_coefficients(const Problem *problem, const ValueAnsatz *ansatz, double time, double *coefficients) {
  const Axis *axis = &problem->axes[problem->time_axis];
  const double duration = axis->high - axis->low, time_to_go = axis->high - time,
               decay = ansatz->layer_thickness / (ansatz->layer_thickness + time_to_go);
  const double rise_time = fmax(ansatz->layer_thickness, duration / PARAMETERS.amplitude_rise_divisor),
               elapsed = 1 - time_to_go / duration;
  coefficients[TERMINAL_WEIGHT] = ansatz->base == BASE_DDP        ? pow(decay, 4)
                                  : ansatz->base == BASE_TERMINAL ? decay * elapsed * elapsed
                                                                  : 0;
  coefficients[OFFSET] = (1 - coefficients[TERMINAL_WEIGHT]) * ansatz->constant_value;
  coefficients[AMPLITUDE] =
      ansatz->output_scale *
      (ansatz->base == BASE_CONSTANT ? 1 : time_to_go / duration * (duration + rise_time) / (time_to_go + rise_time));
  coefficients[LINEAR_TIME] = PARAMETERS.time_feature_scale * (elapsed - 0.5);
  coefficients[LOG_TIME] = PARAMETERS.time_feature_scale *
                           (log(decay) / log1p(duration / ansatz->layer_thickness) + PARAMETERS.log_time_offset);
  if (ansatz->base == BASE_DDP) compute_ddp_coefficients(&ansatz->ddp, problem->space_count, time, coefficients);
}

// The derivatives are central differences, accurate to about ten digits.
void value_ansatz_compute_time_inputs(const Problem *problem, const ValueAnsatz *ansatz, double time,
                                      bool with_derivatives, double *time_inputs) {
  const int count = value_ansatz_count_coefficients(problem, ansatz);
  time_inputs[0] = time;
  if (count == 0) return;
  if (with_derivatives) {
    const double step =
        PARAMETERS.difference_step * (problem->axes[problem->time_axis].high - time + ansatz->layer_thickness);
    const double before = time - step, after = time + step;
    compute_coefficients(problem, ansatz, before, time_inputs + 1);
    compute_coefficients(problem, ansatz, after, time_inputs + 1 + count);
    for (int i = 1; i <= count; i++)
      time_inputs[count + i] = (time_inputs[count + i] - time_inputs[i]) / (after - before);
  }
  compute_coefficients(problem, ansatz, time, time_inputs + 1);
}

// The grid is uniform in (τ + h)^q. The power q is reduced if the last steps would not resolve the boundary layer.
void value_ansatz_compute_time_grid(const Problem *problem, const ValueAnsatz *ansatz, int step_count, double shift,
                                    double *times) {
  const Axis *axis = &problem->axes[problem->time_axis];
  const double duration = axis->high - axis->low;
  const double power =
      fmin(PARAMETERS.max_grid_power, PARAMETERS.grid_power_scale / log1p(duration / ansatz->layer_thickness));
  const double first = pow(duration + ansatz->layer_thickness, power), last = pow(ansatz->layer_thickness, power);
  for (int i = 1; i < step_count; i++)
    times[i] = axis->high + ansatz->layer_thickness - pow(first + (last - first) * (i + shift) / step_count, 1 / power);
  times[0] = axis->low;
  times[step_count] = axis->high;
}

// Features

static void append_expr(GArray *array, Expr e) { g_array_append_val(array, e); }

static void append_unique(GArray *array, Expr e) {
  for (guint i = 0; i < array->len; i++) {
    if (g_array_index(array, Expr, i) == e) return;
  }
  append_expr(array, e);
}

// Returns the first `count` axes as features. A periodic state is replaced by the sine of its phase, and the cosine is
// appended, so that Φ is periodic.
static GArray *build_axis_features(const Problem *problem, int count) {
  Graph *graph = problem->graph;
  GArray *features = g_array_new(FALSE, FALSE, sizeof(Expr));
  g_array_append_vals(features, problem->control->states, count);
  for (int i = 0; i < problem->space_count; i++) {
    const Axis *axis = &problem->axes[i];
    if (!axis->periodic) continue;
    const Expr phase =
        expr_multiply(graph, expr_constant(graph, 2 * G_PI / (axis->high - axis->low)), problem->control->states[i]);
    g_array_index(features, Expr, i) = expr_apply(graph, OPERATION_SIN, &phase);
    append_expr(features, expr_apply(graph, OPERATION_COS, &phase));
  }
  return features;
}

static bool is_periodic_state(const Problem *problem, Expr e) {
  for (int i = 0; i < problem->space_count; i++) {
    if (problem->control->states[i] == e) return problem->axes[i].periodic;
  }
  return false;
}

static bool preserves_polynomials(const Graph *graph, Expr e, const Expr *operands) {
  const Operation operation = expr_get_operation(graph, e);
  return operation == OPERATION_ADD || operation == OPERATION_SUBTRACT || operation == OPERATION_MULTIPLY ||
         (operation == OPERATION_DIVIDE && expr_is_constant(graph, operands[1], nullptr));
}

// Appends the multivariate polynomials in non-periodic axes that are operands of a non-polynomial operation in `cost`.
static void append_polynomials(const Problem *problem, Expr cost, GArray *features, guint max_count) {
  const Graph *graph = problem->graph;
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &cost);
  g_autofree bool *is_polynomial = g_new(bool, cost + 1);
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    Expr operands[3];
    const int count = expr_get_operands(graph, node, operands);
    const bool preserves =
        count == 0 ? !is_periodic_state(problem, node) : preserves_polynomials(graph, node, operands);
    is_polynomial[node] = preserves && !expr_uses_fields(graph, node);
    for (int k = 0; k < count; k++) {
      is_polynomial[node] &= is_polynomial[operands[k]];
      if (!preserves && is_polynomial[operands[k]] && expr_get_only_axis(graph, operands[k]) == EXPR_MANY_AXES &&
          features->len < max_count)
        append_unique(features, operands[k]);
    }
  }
}

GArray *value_ansatz_find_raw_features(const Problem *problem, ValueBase base) {
  const Control *control = problem->control;
  GArray *features = build_axis_features(problem, problem->space_count);
  if (base != BASE_CONSTANT && !expr_is_constant(problem->graph, control->terminal_cost, nullptr))
    append_unique(features, control->terminal_cost);
  const guint max_count = features->len + PARAMETERS.max_polynomial_features;
  append_polynomials(problem, control->terminal_cost, features, max_count);
  append_polynomials(problem, control->running_cost, features, max_count);
  return features;
}

static void add_standardised_features(const Problem *problem, const ValueAnsatz *ansatz, GArray *features) {
  Graph *graph = problem->graph;
  g_autoptr(GArray) raw = value_ansatz_find_raw_features(problem, ansatz->base);
  const double *statistics = (const double *)(void *)ansatz->feature_statistics->data;
  for (guint i = 0; i < raw->len; i++) {
    const bool has_statistics = 2 * i < ansatz->feature_statistics->len;
    const Expr centred =
        expr_subtract(graph, g_array_index(raw, Expr, i), expr_constant(graph, has_statistics ? statistics[2 * i] : 0));
    append_expr(features,
                expr_multiply(graph, expr_constant(graph, has_statistics ? 1 / statistics[2 * i + 1] : 1), centred));
  }
}

static void add_ddp_terms(const Problem *problem, const Expr *coefficients, ValueAnsatzTerms *terms) {
  Graph *graph = problem->graph;
  const int state_count = problem->space_count;
  const Expr *centre = coefficients + COMMON_COUNT, *gradient = centre + state_count, *next = gradient + state_count;
  g_autofree Expr *deviations = g_new(Expr, state_count), *factors = g_new(Expr, state_count);
  for (int i = 0; i < state_count; next += ++i) {
    deviations[i] = expr_subtract(graph, problem->control->states[i], centre[i]);
    factors[i] = expr_add(graph, gradient[i], expr_dot(graph, i + 1, next, deviations));
  }
  terms->base = expr_add(graph, terms->base, expr_dot(graph, state_count, deviations, factors));
  for (int i = 0; i < state_count; i++) append_expr(terms->features, expr_multiply(graph, *next++, deviations[i]));
  for (int i = 0; state_count <= DDP_MAX_MIXED_STATES && i < state_count; i++, next += state_count)
    append_expr(terms->features, expr_dot(graph, state_count, next, deviations));
}

static Expr build_quadratic_base(const Problem *problem, int rank, const Expr *parameters, const Expr *inputs) {
  Graph *graph = problem->graph;
  if (rank == 0) return expr_constant(graph, 0);
  g_autofree Expr *rows = g_new(Expr, rank + 1);
  for (int r = 0; r <= rank; r++)
    rows[r] = expr_dot(graph, problem->axis_count, parameters + r * problem->axis_count, inputs);
  return expr_add(graph, expr_multiply(graph, expr_constant(graph, 0.5), expr_dot(graph, rank, rows, rows)),
                  rows[rank]);
}

ValueAnsatzTerms value_ansatz_build_terms(const Problem *problem, const ValueAnsatz *ansatz, const Expr *coefficients,
                                          const Expr *parameters) {
  Graph *graph = problem->graph;
  if (ansatz->base == BASE_QUADRATIC) {
    GArray *inputs = build_axis_features(problem, problem->axis_count);
    return (ValueAnsatzTerms){
        build_quadratic_base(problem, ansatz->rank, parameters, (const Expr *)(void *)inputs->data),
        expr_constant(graph, 1), inputs};
  }
  GArray *features = g_array_new(FALSE, FALSE, sizeof(Expr));
  ValueAnsatzTerms terms = {coefficients[OFFSET], coefficients[AMPLITUDE], features};
  if (ansatz->base != BASE_CONSTANT)
    terms.base = expr_add(graph, terms.base,
                          expr_multiply(graph, coefficients[TERMINAL_WEIGHT], problem->control->terminal_cost));
  if (ansatz->base == BASE_DDP)
    add_ddp_terms(problem, coefficients, &terms);
  else
    add_standardised_features(problem, ansatz, features);
  g_array_append_vals(features, coefficients + LINEAR_TIME, 2);
  return terms;
}
