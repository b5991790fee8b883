#include "methods/pinn/loss/data_resolution.h"

#include "methods/common/data_resolution.h"
#include "methods/pinn/loss/sampling_domain.h"

static void draw_points(const Problem *problem, const double *low, const double *high, double *const *coordinates) {
  g_auto(SamplingDomain) domain = sampling_domain_create(problem);
  for (int axis = 0; axis < problem->axis_count; axis++) domain.low[axis] = low[axis], domain.high[axis] = high[axis];
  const PointSet points = get_statistics_point_set(domain);
  sampling_domain_sample(domain, points, 0, points.total, coordinates);
}

const Term *pinn_find_unresolved_term(const Problem *problem) {
  g_auto(SamplingDomain) domain = sampling_domain_create(problem);
  return data_resolution_find_narrow_feature(problem,
                                             (BoxSampler){get_statistics_point_set(domain).total, draw_points});
}
