#include "methods/pinn/loss/importance_sampling.h"

constexpr int CANDIDATES_PER_POINT = 8;
// The bisection for the acceptance threshold. Densities are at least 1/2, so no key exceeds 2.
constexpr int MAX_BISECTIONS = 60;
constexpr double MAX_THRESHOLD = 100;

PointSet importance_sampling_get_pool(PointSet set) {
  set.total = MIN((int64_t)CANDIDATES_PER_POINT * set.total, INT_MAX / 2);
  return set;
}

// Half of the density is uniform, and half is proportional to the norm of the residuals. Its mean is one.
static void convert_to_densities(int count, double *values) {
  for (int i = 0; i < count; i++) values[i] = isfinite(values[i]) ? sqrt(values[i]) : 0;
  const double mean = compute_sample_statistics(count, values).mean;
  for (int i = 0; i < count; i++) values[i] = mean > 0 ? (1 + values[i] / mean) / 2 : 1;
}

// Selects the `total` candidates with the smallest key / density. With a candidate's index as its key, the selection is
// as evenly spread as the sequence; but in a Hammersley set the index is a coordinate, so the keys are random.
static void select_candidates(PointSet pool, const double *densities, int total, int *selected) {
  g_autofree double *keys = g_new(double, (guint)pool.total);
  for (int i = 0; i < pool.total; i++)
    keys[i] =
        (pool.sampling == SAMPLING_HAMMERSLEY ? random_uniform(pool.stream, i) : (i + 0.5) / pool.total) / densities[i];
  double low = 0, high = MAX_THRESHOLD;
  for (int bisection = 0, accepted = pool.total; bisection < MAX_BISECTIONS && accepted != total; bisection++) {
    const double middle = (low + high) / 2;
    accepted = 0;
    for (int i = 0; i < pool.total; i++) accepted += keys[i] <= middle;
    *(accepted < total ? &low : &high) = middle;
  }
  for (int i = 0, count = 0; count < total; i++)
    if (keys[i] <= high) selected[count++] = i;
}

// The weights divide by the density, so that the loss is still the mean square. Otherwise a corner in the data, which
// no network can match, would be fitted at the expense of everything else.
void importance_sampling_select(SamplingDomain domain, PointSet pool, double *point_losses, int total, LocalRange range,
                                double *const *coordinates) {
  const int axis_count = sampling_domain_count_coordinates(domain);
  const double *densities = point_losses;
  g_autofree int *selected = g_new(int, total);
  g_autofree double **point = g_new(double *, axis_count);
  convert_to_densities(pool.total, point_losses);
  select_candidates(pool, densities, total, selected);
  for (int i = 0; i < range.count; i++) {
    const int candidate = selected[range.first + i];
    for (int axis = 0; axis < axis_count; axis++) point[axis] = coordinates[axis] + i;
    sampling_domain_sample(domain, pool, candidate, 1, point);
    coordinates[axis_count][i] = 1 / sqrt(total * fmin(densities[candidate], CANDIDATES_PER_POINT));
  }
}
