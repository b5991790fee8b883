#include "bspline/tensor_grid.h"

// Axes are contracted by increasing point count, except that the longest comes last but one, where it is vectorised.
GridPatch patch_create(int axis_count, AxisPoints points[]) {
  GridPatch patch = {.axis_count = axis_count};
  for (int axis = 0; axis < axis_count; axis++) {
    patch.points[axis] = &points[axis];
    patch.end[axis] = points[axis].count;
    int level = axis;
    for (; level > 0 && patch.end[patch.order[level - 1]] > patch.end[axis]; level--)
      patch.order[level] = patch.order[level - 1];
    patch.order[level] = axis;
  }
  if (axis_count > 1) {
    int longest = patch.order[axis_count - 1];
    patch.order[axis_count - 1] = patch.order[axis_count - 2];
    patch.order[axis_count - 2] = longest;
  }
  return patch;
}

bool patch_is_empty(const GridPatch *patch) {
  for (int axis = 0; axis < patch->axis_count; axis++)
    if (patch->end[axis] <= patch->begin[axis]) return true;
  return false;
}

void coefficient_box_set_strides(CoefficientBox *box, const GridPatch *patch) {
  box->length = patch->axis_count == 1 ? CONTRACTION_LANES : 1;
  for (int level = patch->axis_count - 1; level >= 0; level--) {
    int axis = patch->order[level];
    box->strides[axis] = box->length;
    box->length = pad_to_lanes(box->length * box->size[axis]);
  }
}
