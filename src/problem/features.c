// The optional features of a problem, against which each method checks its capabilities.
#include "problem/problem.h"

// In the order of the bits of Feature.
static const char *const FEATURE_NAMES[] = {"a -region",
                                            "a -mesh",
                                            "materials named by inside()",
                                            "a coefficient that jumps inside a derivative",
                                            "an -unknown",
                                            "-data",
                                            "a field that has no equation of its own",
                                            "a -constraint",
                                            "a -constraint that holds at every time",
                                            "a -parameter",
                                            "a uniform -start",
                                            "-periodic states"};

const char *feature_get_name(unsigned features) { return FEATURE_NAMES[g_bit_nth_lsf(features, -1)]; }

unsigned problem_get_features(const Problem *problem) {
  unsigned features = 0;
  if (problem->region_groups) features |= FEATURE_REGION;
  if (problem->mesh_groups) features |= FEATURE_MESH;
  if (problem->has_materials) features |= FEATURE_MATERIALS;
  if (problem->interface_count > 0) features |= FEATURE_INTERFACES;
  if (problem->unknown_count > 0) features |= FEATURE_UNKNOWNS;
  if (problem->data) features |= FEATURE_DATA;
  if (problem->constraint_count > 0) features |= FEATURE_CONSTRAINTS;
  if (problem->constraint_count > 0 && problem->time_axis >= 0) features |= FEATURE_CONSTRAINTS_IN_TIME;
  if (problem->control && problem->control->uniform_start) features |= FEATURE_UNIFORM_START;
  for (int field = 0; field < problem->field_count; field++) {
    if (problem->fields[field].free) features |= FEATURE_FREE_FIELDS;
  }
  for (int axis = 0; axis < problem->space_count; axis++) {
    if (problem->axes[axis].parameter) features |= FEATURE_PARAMETERS;
    if (problem->axes[axis].periodic && problem->control) features |= FEATURE_PERIODIC_STATES;
  }
  return features;
}
