#include "model/policy_simulation.h"

#include "problem/domain.h"

// The Policy of a model that only has evaluate_points.
typedef struct {
  const Problem *problem;
  Model model;
  PetscErrorCode error_code;
} ModelPolicy;

static double project_onto_axis(const Axis *axis, double coordinate) {
  coordinate = axis_wrap_coordinate(axis, coordinate);
  return CLAMP(coordinate, axis->low, axis->high);
}

static bool evaluate_value_gradient(void *data, int count, const double *columns, double *gradient) {
  ModelPolicy *policy = data;
  const Problem *problem = policy->problem;
  g_autofree double *points = g_new(double, (size_t)count * problem->axis_count);
  g_autofree Channel *channels = g_new(Channel, problem->space_count);
  for (int i = 0; i < problem->space_count; i++) channels[i] = (Channel){.order = 1, .axes = {i}};
  for (int i = 0; i < problem->axis_count; i++) {
    for (size_t k = 0; k < (size_t)count; k++)
      points[k * problem->axis_count + i] = project_onto_axis(&problem->axes[i], *columns++);
  }
  policy->error_code = policy->model.operations->evaluate_points(policy->model.data, count, points,
                                                                 problem->space_count, channels, gradient);
  return policy->error_code == 0;
}

PetscErrorCode model_simulate_paths(const Problem *problem, Model model, SimulationOptions options, PathCost *costs,
                                    double *trace) {
  ModelPolicy policy = {problem, model, 0};
  policy_simulate_paths(problem,
                        model.operations->get_policy ? model.operations->get_policy(model.data)
                                                     : (Policy){evaluate_value_gradient, &policy},
                        options, costs, trace);
  return policy.error_code;
}
