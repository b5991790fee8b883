// Linearised (Gauss-Newton) uncertainty of the unknown constants. At a minimum, a change δr in the residuals changes
// constant k by −zᵀJᵀδr, where (JᵀJ) z = e_k. So noise with standard deviation s in the measurement rows gives it the
// variance Σ s² (J z)² over those rows.
//
// z is also the direction of the profile likelihood, in which the networks adapt to the constant: a unit change
// increases the loss by 1 / z_k, distributed over the rows in proportion to (J z)². A constant is undetermined if its
// standard error exceeds its magnitude, or if the measurements contribute little of that increase and the residual of
// the equations can absorb a significant change.
#include "methods/pinn/inference.h"

#include "methods/pinn/loss/data_weights.h"
#include "methods/pinn/training/least_squares.h"

typedef struct {
  int max_shift_digits, min_shift_digits;  // JᵀJ is shifted by 10^−digits times its mean diagonal entry
  double min_residual;                     // floor on the residual of the equations
  double min_data_fraction_for_error;      // of the loss increase; below this there is no standard error
  double dominant_data_fraction;           // from this on, the measurements determine the constant
  double max_relative_slack;               // otherwise, the largest change that the residual may absorb
} IdentifiabilityParameters;

static constexpr IdentifiabilityParameters IDENTIFIABILITY = {
    .max_shift_digits = 15,
    .min_shift_digits = 7,
    .min_residual = 1e-6,
    .min_data_fraction_for_error = 1e-6,
    .dominant_data_fraction = 0.5,
    .max_relative_slack = 0.02,
};

typedef struct {
  const Trainer *trainer;
  Collocation *collocation;
  int weight_count;
  NormalEquations *equations;
} LinearisedResiduals;

// Networks are overparametrised, so JᵀJ is singular. It gets the smallest shift for which the Cholesky factorisation
// succeeds.
static PetscErrorCode factor_normal_matrix(const LinearisedResiduals *system, bool *definite) {
  g_autofree double *weights = g_new(double, system->weight_count), *gradient = g_new(double, system->weight_count);
  double loss, trace;
  GramStatistics gram;
  PetscFunctionBeginUser;
  ansatz_get_weights(system->trainer->ansatz, collocation_get_networks(system->collocation), weights);
  PetscCall(normal_equations_evaluate(system->equations, weights, &loss));
  PetscCall(normal_equations_linearise(system->equations, weights, gradient, &trace));
  PetscCall(normal_equations_assemble(system->equations, 0, 0, &gram));
  *definite = false;
  for (int digits = IDENTIFIABILITY.max_shift_digits;
       !*definite && digits >= IDENTIFIABILITY.min_shift_digits && isfinite(trace); digits--)
    PetscCall(normal_equations_factor(system->equations, pow(10, -digits) * trace / system->weight_count, definite));
  PetscFunctionReturn(0);
}

// Returns the noise variance of one row in a block of measurements, or NaN if no degrees of freedom remain.
static double estimate_row_variance(const Trainer *trainer, const ResidualBlock *block) {
  const double degrees_of_freedom =
      sampling_domain_count_points(block->region) - trainer->formulation->problem->unknown_count;
  return degrees_of_freedom > 0 ? pow(block->data_weight * trainer->misfits[block->field], 2) / degrees_of_freedom
                                : NAN;
}

static PetscErrorCode assess_unknown(const LinearisedResiduals *system, int k, IdentifiedConstant *result) {
  enum { LOSS_INCREASE, VARIANCE };
  const Trainer *trainer = system->trainer;
  const Formulation *formulation = trainer->formulation;
  const int weight = system->weight_count - formulation->problem->unknown_count + k;
  const double scale = trainer->ansatz->unknown_scales[k];
  const double magnitude = fmax(fabs(result->value), scale);
  g_autofree double *z = g_new0(double, system->weight_count),
                    *residual_changes = g_new0(double, collocation_count_rows(system->collocation));
  double sums[2] = {};
  PetscFunctionBeginUser;
  PetscCall(normal_equations_compute_inverse_column(system->equations, weight, z, residual_changes));
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role != ROLE_DATA) continue;
    const LocalRange range = collocation_get_block_rows(system->collocation, block);
    double loss_increase = 0;
    for (int row = range.first; row < range.first + range.count; row++)
      loss_increase += residual_changes[row] * residual_changes[row];
    sums[LOSS_INCREASE] += loss_increase, sums[VARIANCE] += loss_increase * estimate_row_variance(trainer, block);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, trainer->run->context->comm));
  const double data_fraction = sums[LOSS_INCREASE] / z[weight];
  const double slack = scale * sqrt(z[weight]) * fmax(trainer->equation_residual, IDENTIFIABILITY.min_residual);
  if (data_fraction > IDENTIFIABILITY.min_data_fraction_for_error)
    result->standard_error = scale * sqrt(sums[VARIANCE]);
  result->undetermined =
      result->standard_error > magnitude || (data_fraction < IDENTIFIABILITY.dominant_data_fraction &&
                                             slack > IDENTIFIABILITY.max_relative_slack * magnitude);
  PetscFunctionReturn(0);
}

PetscErrorCode pinn_assess_identifiability(const Trainer *trainer, IdentifiedConstant *identified) {
  const PinnOptions *options = trainer->run->options;
  const int unknown_count = trainer->formulation->problem->unknown_count;
  g_autoptr(Collocation) collocation =
      collocation_create(trainer->run->context->comm, trainer->formulation, trainer->ansatz, LOSS_KIND_MAIN);
  const int weight_count = ansatz_count_weights(trainer->ansatz, collocation_get_networks(collocation));
  bool definite = false;
  PetscFunctionBeginUser;
  PetscCall(collocation_sample_adaptively(collocation,
                                          adaptive_training_count_points(trainer->formulation, weight_count),
                                          options->sampling, (RandomStream){options->seed, PURPOSE_VALIDATION, 1}));
  CollocationResiduals residuals = {.ansatz = trainer->ansatz, .collocation = collocation};
  LinearisedResiduals system = {trainer, collocation, weight_count, nullptr};
  PetscCall(normal_equations_create(trainer->run->context->comm, collocation_residuals_get_problem(&residuals, options),
                                    &system.equations));
  PetscCall(factor_normal_matrix(&system, &definite));
  for (int k = 0; k < unknown_count; k++) {
    identified[k] = (IdentifiedConstant){trainer->ansatz->unknowns[k], NAN, !definite};
    if (definite) PetscCall(assess_unknown(&system, k, &identified[k]));
  }
  normal_equations_destroy(system.equations);
  PetscFunctionReturn(0);
}
