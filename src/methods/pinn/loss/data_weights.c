// The equations are exact and the measurements are noisy. The loss is ρ² + Σ (w σ)², for the residual ρ and each
// field's misfit σ, with weights w that decrease with ρ:
//
//   w = c ρ / σ,   c = max(1, √N / 4)   for N measurements.
//
// A weight that stayed large would overfit the noise, at the cost of a residual of up to σ / √N per degree of freedom.
// A much smaller one would bias the constants towards values for which the network solves the equations most easily.
#include "methods/pinn/loss/data_weights.h"

#include <math.h>

typedef struct {
  double min_weight, max_target;
  double max_ratio;             // of successive weights, in either direction
  double target_divisor;        // of √N in c
  double unexplained_fraction;  // of the measurements' standard deviation; a larger misfit is reported
} DataWeightParameters;

static constexpr DataWeightParameters DATA_WEIGHT = {
    .min_weight = 1e-3,
    .max_target = 0.3,
    .max_ratio = 2,
    .target_divisor = 4,
    .unexplained_fraction = 0.5,
};

double data_compute_block_misfit(const Ansatz *ansatz, const ResidualBlock *block) {
  const int count = sampling_domain_count_points(block->region), axis_count = block->region.axis_count;
  g_autofree double **coordinates = rows_create(axis_count + 1, count), **values = rows_create(1, count);
  sampling_domain_sample(block->region, (PointSet){.total = count}, 0, count, coordinates);
  ansatz_evaluate(ansatz, count, coordinates, 1,
                  &(Expr){expr_channel(ansatz->problem->graph, (Channel){.field = block->field})}, values);
  for (int i = 0; i < count; i++) values[0][i] -= coordinates[axis_count][i];
  return g_array_index(block->residual_scales, double, 0) * compute_sample_statistics(count, values[0]).rms;
}

// A field's validation block follows its training block, and so overwrites the misfit.
void data_compute_misfits(const Formulation *formulation, const Ansatz *ansatz, double *misfits) {
  for (int field = 0; field < formulation->problem->field_count; field++) misfits[field] = 0;
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role == ROLE_DATA || block->role == ROLE_VALIDATION_DATA)
      misfits[block->field] = data_compute_block_misfit(ansatz, block);
  }
}

double data_compute_loss(const Formulation *formulation, const double *misfits) {
  double loss = 0;
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role == ROLE_DATA) loss += pow(block->data_weight * misfits[block->field], 2);
  }
  return loss;
}

const Field *data_find_unexplained_field(const Formulation *formulation, const Ansatz *ansatz) {
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role != ROLE_DATA) continue;
    const SampleStatistics statistics =
        compute_expression_statistics(formulation->problem->graph, block->region,
                                      expr_axis(formulation->problem->graph, formulation->box.axis_count));
    const double misfit = data_compute_block_misfit(ansatz, block) / g_array_index(block->residual_scales, double, 0);
    if (misfit > fmax(DATA_WEIGHT.unexplained_fraction * statistics.deviation,
                      MIN_RELATIVE_FIELD_NORM * fmax(statistics.rms, formulation->field_scales[block->field])))
      return &formulation->problem->fields[block->field];
  }
  return nullptr;
}

bool data_update_weights(const Formulation *formulation, double residual, const double *misfits) {
  bool only_noise = true;
  if (!formulation->problem->data || !problem_has_equations(formulation->problem) || !isfinite(residual)) return false;
  for (guint i = 0; i < formulation->blocks->len; i++) {
    ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role != ROLE_DATA) continue;
    const double target = fmax(1, sqrt(sampling_domain_count_points(block->region)) / DATA_WEIGHT.target_divisor) *
                          residual / misfits[block->field];
    const double lower = fmax(block->data_weight / DATA_WEIGHT.max_ratio, DATA_WEIGHT.min_weight);
    const double upper = fmin(DATA_WEIGHT.max_target, DATA_WEIGHT.max_ratio * block->data_weight);
    block->data_weight = fmax(lower, fmin(target, upper));
    only_noise &= block->data_weight == DATA_WEIGHT.min_weight && target < DATA_WEIGHT.min_weight;
  }
  return only_noise;
}
