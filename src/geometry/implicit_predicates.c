// Evaluates the conditions that define an implicit domain, at a point or by interval arithmetic over a cell.
#include "geometry/implicit.h"

bool implicit_is_inside(const ImplicitRegion *region, const double position[AXES]) {
  double value;
  program_run(region->inside, 1, (const double *[]){position, position + 1, position + 2}, (double *[]){&value});
  return value != 0;
}

guint64 implicit_get_violated_groups(const ImplicitRegion *region, const double position[AXES]) {
  g_autofree double *values = g_new(double, region->condition_count);
  g_autofree double **outputs = g_new(double *, region->condition_count);
  for (int i = 0; i < region->condition_count; i++) outputs[i] = &values[i];
  program_run(region->conditions, 1, (const double *[]){position, position + 1, position + 2}, outputs);
  guint64 groups = 0;
  for (int i = 0; i < region->condition_count; i++) groups |= values[i] == 0 ? region->groups[i] : 0;
  return groups;
}

CellKind implicit_classify_by_intervals(const ImplicitRegion *region, const CellBox *cell) {
  Interval inputs[AXES], truth;
  for (int axis = 0; axis < AXES; axis++) inputs[axis] = (Interval){cell->low[axis], cell->high[axis]};
  interval_program_run(region->inside_bounds, inputs, &truth);
  return truth.low != 0 ? CELL_INSIDE : truth.high == 0 ? CELL_OUTSIDE : CELL_CUT;
}
