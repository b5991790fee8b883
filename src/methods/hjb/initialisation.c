#include "methods/hjb/initialisation.h"

#include "methods/hjb/ddp.h"
#include "methods/hjb/model.h"
#include "methods/hjb/validation.h"

typedef struct {
  // Diffusion smooths a kink of G like √τ, which needs fine steps near T. This is the layer thickness for a nonsmooth
  // G, as a fraction of the duration.
  double nonsmooth_layer_fraction;
  // The search for the layer thickness halves it at most this often, and stops at 1 / layer_search_range of the best.
  int max_layer_halvings;
  double layer_search_range;
  double layer_residual_divisor;  // a thickness is better if its cost + residual / this is below the best cost
  double max_diverged_fraction;   // of the paths; a base with more is rejected
  // A deterministic problem has a single path, which does not determine ∇Φ. Its initial states then get this fraction
  // of the standard deviation of each state along the path.
  double exploration;
  // With more states than this, their features are scaled down, so that they do not dominate the other features.
  int max_unscaled_states;
  // BASE_DDP is much more expensive to train, so its excess score must be below this fraction of the alternative's.
  double max_ddp_score_ratio;
  // If the optimal trajectory may not be unique, BASE_DDP is rejected above this relative error, because the paths
  // may need the other branch too.
  double max_nonunique_ddp_error;
  // Initial weights. The output gain is zero for BASE_DDP, which may be exact already. For other bases it is not,
  // because ∇Φ = 0 could be a stationary point of the feedback.
  double output_gain, bias_deviation;
} HjbInitialisationParameters;

static constexpr HjbInitialisationParameters PARAMETERS = {
    .nonsmooth_layer_fraction = 0.01,
    .max_layer_halvings = 24,
    .layer_search_range = 3,
    .layer_residual_divisor = 100,
    .max_diverged_fraction = 0.25,
    .exploration = 0.1,
    .max_unscaled_states = 8,
    .max_ddp_score_ratio = 0.2,
    .max_nonunique_ddp_error = 5e-3,
    .output_gain = 0.01,
    .bias_deviation = 0.3,
};

// A candidate ansatz, with a one-neuron network whose output is zero.
typedef struct {
  ValueFunction *phi;
  ValidationSet *validation_set;
  ValidationMetrics metrics;
} AnsatzCandidate;

static void candidate_create(const HjbOptions *options, ValueAnsatz *ansatz, const double *start_deviations,
                             AnsatzCandidate *candidate) {
  candidate->phi = value_function_create(options->context.problem, ansatz, (NetworkShape){.depth = 1, .widths = {1}},
                                         options->precision);
  candidate->validation_set = validation_set_create(options->context.comm, candidate->phi, start_deviations,
                                                    candidate->phi->ansatz.base != BASE_DDP);
}

static void candidate_clear(AnsatzCandidate *candidate) {
  validation_set_destroy(candidate->validation_set);
  value_function_destroy(candidate->phi);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AnsatzCandidate, candidate_clear)

// Lower is better. The residual alone would favour a constant Φ, whose feedback applies no control.
static double compute_score(ValidationMetrics metrics) {
  const double divergence = metrics.diverged_fraction / PARAMETERS.max_diverged_fraction;
  return divergence < 1 ? metrics.cost + metrics.residual / (1 - divergence) : INFINITY;
}

// The pointwise residual does not detect how diffusion smooths a kink or jump of G, so a nonsmooth G is fitted by the
// network instead of being part of the base.
static bool has_smooth_terminal_cost(const Problem *problem) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &problem->control->terminal_cost);
  for (guint i = 0; i < nodes->len; i++) {
    const Operation operation = expr_get_operation(problem->graph, g_array_index(nodes, Expr, i));
    if (operation < OPERATION_COUNT && operation_info[operation].kind != KIND_SMOOTH) return false;
  }
  return true;
}

// Evaluates the candidate with this layer thickness. The first evaluation provides constant_value, the mean terminal
// cost, which does not affect the paths.
static PetscErrorCode evaluate_layer_thickness(AnsatzCandidate *candidate, double thickness) {
  PetscFunctionBeginUser;
  candidate->phi->ansatz.layer_thickness = thickness;
  PetscCall(validation_set_evaluate(candidate->validation_set, &candidate->metrics));
  candidate->phi->ansatz.constant_value =
      isfinite(candidate->metrics.terminal_cost) ? candidate->metrics.terminal_cost : 0;
  PetscCall(validation_set_evaluate(candidate->validation_set, &candidate->metrics));
  PetscFunctionReturn(0);
}

// Halves the layer thickness while that decreases the cost. If the layer is too thick for a stiff G, the paths diverge.
static PetscErrorCode optimise_layer_thickness(AnsatzCandidate *candidate) {
  double thickness = candidate->phi->ansatz.layer_thickness, best_thickness = thickness, min_cost = INFINITY;
  PetscFunctionBeginUser;
  for (int i = 0; candidate->phi->ansatz.base == BASE_TERMINAL && i < PARAMETERS.max_layer_halvings; i++) {
    PetscCall(evaluate_layer_thickness(candidate, thickness));
    if (candidate->metrics.diverged_fraction == 0 &&
        candidate->metrics.cost + candidate->metrics.residual / PARAMETERS.layer_residual_divisor < min_cost)
      min_cost = candidate->metrics.cost, best_thickness = thickness;
    if (isfinite(min_cost) && thickness < best_thickness / PARAMETERS.layer_search_range) break;
    thickness /= 2;
  }
  PetscCall(evaluate_layer_thickness(candidate, best_thickness));
  PetscFunctionReturn(0);
}

// Sets the feature statistics and the output scale from the validation paths.
static PetscErrorCode standardise_features(AnsatzCandidate *candidate) {
  const Problem *problem = candidate->phi->problem;
  ValueAnsatz *ansatz = &candidate->phi->ansatz;
  g_autoptr(GArray) raw = value_ansatz_find_raw_features(problem, ansatz->base);
  double *statistics = (double *)(void *)g_array_set_size(ansatz->feature_statistics, 2 * raw->len)->data;
  PetscFunctionBeginUser;
  PetscCall(validation_set_compute_statistics(candidate->validation_set,
                                              (ExprGroup){(int)raw->len, (const Expr *)(void *)raw->data}, statistics));
  for (int i = 0; i < problem->space_count; i++)
    statistics[2 * i + 1] *= fmax(1, (double)problem->space_count / PARAMETERS.max_unscaled_states);
  ansatz->output_scale = candidate->metrics.error > 0 ? candidate->metrics.error : 1;
  PetscFunctionReturn(0);
}

static bool is_deterministic(const Problem *problem, const double *start_deviations) {
  for (int i = 0; i < problem->space_count; i++) {
    if (start_deviations[i] > 0) return false;
  }
  return problem->control->noise_count == 0;
}

static PetscErrorCode add_exploration_noise(AnsatzCandidate *candidate, double *start_deviations) {
  const Problem *problem = candidate->phi->problem;
  g_autofree double *statistics = g_new(double, 2 * problem->space_count);
  PetscFunctionBeginUser;
  PetscCall(validation_set_compute_statistics(candidate->validation_set,
                                              (ExprGroup){problem->space_count, problem->control->states}, statistics));
  for (int i = 0; i < problem->space_count; i++) start_deviations[i] = PARAMETERS.exploration * statistics[2 * i + 1];
  PetscCall(evaluate_layer_thickness(candidate, candidate->phi->ansatz.layer_thickness));
  PetscFunctionReturn(0);
}

// Leaves `candidate` empty if DDP fails or is rejected.
static PetscErrorCode create_ddp_candidate(const HjbOptions *options, HjbInitialisation *initialisation,
                                           AnsatzCandidate *candidate) {
  const Problem *problem = options->context.problem;
  g_auto(ValueAnsatz) ansatz = value_ansatz_create(problem, BASE_DDP);
  bool left_saddle;
  PetscFunctionBeginUser;
  if (!ddp_solve(problem, &ansatz, &left_saddle) ||
      !ddp_compute_scales(problem, &ansatz, initialisation->start_deviations, initialisation->state_spreads))
    PetscFunctionReturn(0);
  candidate_create(options, &ansatz, initialisation->start_deviations, candidate);
  PetscCall(validation_set_evaluate(candidate->validation_set, &candidate->metrics));
  if (left_saddle && !(candidate->metrics.relative_error <= PARAMETERS.max_nonunique_ddp_error)) {
    candidate_clear(candidate);
    *candidate = (AnsatzCandidate){};
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode select_ansatz(const HjbOptions *options, HjbInitialisation *initialisation, ValueAnsatz *ansatz) {
  const Problem *problem = options->context.problem;
  const bool smooth = has_smooth_terminal_cost(problem);
  g_auto(AnsatzCandidate) baseline = {};
  g_auto(AnsatzCandidate) ddp = {};
  PetscFunctionBeginUser;
  *ansatz = value_ansatz_create(problem, smooth ? BASE_TERMINAL : BASE_CONSTANT);
  if (!smooth) ansatz->layer_thickness *= PARAMETERS.nonsmooth_layer_fraction;
  candidate_create(options, ansatz, initialisation->start_deviations, &baseline);
  PetscCall(optimise_layer_thickness(&baseline));
  if (is_deterministic(problem, initialisation->start_deviations))
    PetscCall(add_exploration_noise(&baseline, initialisation->start_deviations));
  PetscCall(standardise_features(&baseline));
  const bool is_periodic = problem_get_features(problem) & FEATURE_PERIODIC_STATES;  // which a quadratic base is not
  if (smooth && !is_periodic && problem->space_count <= DDP_MAX_STATES)
    PetscCall(create_ddp_candidate(options, initialisation, &ddp));
  const double min_cost = fmin(ddp.metrics.cost, baseline.metrics.cost);
  const bool use_ddp = ddp.phi && compute_score(ddp.metrics) - min_cost <
                                      PARAMETERS.max_ddp_score_ratio * (compute_score(baseline.metrics) - min_cost);
  ValueFunction *chosen = use_ddp ? ddp.phi : baseline.phi;
  *ansatz = chosen->ansatz;
  chosen->ansatz = (ValueAnsatz){};
  PetscFunctionReturn(0);
}

// A has Glorot initialisation, and b is zero.
static void initialise_quadratic(ValueFunction *phi, RandomStream stream) {
  const int count = network_get_weight_count(phi->quadratic), matrix_size = phi->ansatz.rank * phi->problem->axis_count;
  g_autofree double *weights = g_new0(double, count);
  for (int i = 0; i < matrix_size; i++)
    weights[i] = sqrt(2.0 / (phi->ansatz.rank + phi->problem->axis_count)) * random_normal(stream, i);
  network_set_weights(phi->quadratic, weights);
}

static HjbInitialisation allocate_initialisation(const Problem *problem) {
  return (HjbInitialisation){.start_deviations = g_new0(double, problem->space_count),
                             .state_spreads = g_new0(double, problem->space_count)};
}

PetscErrorCode hjb_initialisation_create(const HjbOptions *options, HjbInitialisation *initialisation) {
  const Problem *problem = options->context.problem;
  ValueAnsatz ansatz;
  PetscFunctionBeginUser;
  *initialisation = allocate_initialisation(problem);
  for (int i = 0; i < problem->space_count; i++)
    initialisation->start_deviations[i] = sqrt(options->start_widening * problem->control->start_variance[i]);
  if (options->classic) {
    ansatz = value_ansatz_create(problem, BASE_QUADRATIC);
    ansatz.rank = options->quadratic_rank;
  } else {
    PetscCall(select_ansatz(options, initialisation, &ansatz));
  }
  ValueFunction *phi = initialisation->phi =
      value_function_create(problem, &ansatz, options->shape, options->precision);
  const WeightInitialisation automatic = {1, phi->ansatz.base == BASE_DDP ? 0 : PARAMETERS.output_gain,
                                          PARAMETERS.bias_deviation};
  network_initialise(phi->network, options->classic ? GLOROT_NORMAL : automatic, (RandomStream){options->seed, 0, 0});
  if (phi->quadratic) initialise_quadratic(phi, (RandomStream){options->seed, 0, 1});
  PetscFunctionReturn(0);
}

void hjb_initialisation_serialize(const HjbInitialisation *initialisation, StateArchive *archive) {
  const int count = initialisation->phi->problem->space_count;
  state_archive_serialize_doubles(archive, "deviations", count, initialisation->start_deviations);
  state_archive_serialize_doubles(archive, "spreads", count, initialisation->state_spreads);
}

PetscErrorCode hjb_initialisation_read(const HjbOptions *options, Hdf5Group model, StateArchive *archive,
                                       HjbInitialisation *initialisation) {
  PetscFunctionBeginUser;
  *initialisation = allocate_initialisation(options->context.problem);
  PetscCall(hjb_value_function_read(options->context.problem, model, options->precision, &initialisation->phi));
  hjb_initialisation_serialize(initialisation, archive);
  PetscCall(state_archive_check(archive, options->context.comm));
  PetscFunctionReturn(0);
}

void hjb_initialisation_clear(HjbInitialisation *initialisation) {
  value_function_destroy(initialisation->phi);
  g_free(initialisation->start_deviations);
  g_free(initialisation->state_spreads);
}
