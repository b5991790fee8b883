// High-order quadrature on an implicit domain by dimension reduction with height functions (Saye's method).
//
// Choose an axis, the height, along which every level-set function is monotone in the cell. Along it, a Gauss rule is
// applied between consecutive roots. As a function of the other axes, that integral is smooth except where a root
// leaves through the top or bottom face, or meets another root. Those sets are the zero sets of restrictions with one
// axis fewer, so the reduction is applied recursively. A cell without a suitable height axis is subdivided.
#include <math.h>

#include "geometry/restriction.h"

typedef struct {
  int max_pieces;        // into which a cell is subdivided
  int max_depth;         // of that subdivision
  int max_restrictions;  // a piece with more is subdivided
} SubdivisionLimits;

// For the first stage, and for each stage after an axis has been eliminated.
static const SubdivisionLimits FIRST_LIMITS = {.max_pieces = 4096, .max_depth = 24, .max_restrictions = 6};
static const SubdivisionLimits BASE_LIMITS = {.max_pieces = 64, .max_depth = 10, .max_restrictions = 16};
constexpr int MAX_INTERSECTED = 16;  // restrictions that are intersected pairwise
// The largest variation of a gradient over a piece, relative to the smallest derivative along the height.
constexpr double MAX_GRADIENT_VARIATION = 0.75;
// A function whose range passes zero by less than this fraction of its width only touches zero.
constexpr double TANGENCY_TOLERANCE = 1e-12;

typedef enum { OVER_VOLUME, OVER_LEVEL_SET, OVER_FACE } CutDomainKind;

typedef struct {
  const ImplicitRegion *region;
  const CutRuleBuilder *rule;
  CutDomainKind domain_kind;
  const LevelSet *level_set;  // OVER_LEVEL_SET: the surface to integrate over
  double normal[AXES];        // OVER_FACE: the outward normal of the cell
} CutIntegral;

// One step of the dimension reduction. The nondegenerate axes of `cell` remain to be integrated.
typedef struct QuadratureStage {
  const CutIntegral *integral;
  const struct QuadratureStage *outer;  // extends this stage's points along its height; nullptr for the first stage
  CellBox cell;
  int count;
  const Restriction *restrictions;  // [count] by depth; in a surface integral, the first stage starts with the surface
  int height;                       // axis
  int piece_budget, depth_budget;   // the remaining pieces and levels of subdivision
} QuadratureStage;

static bool is_surface_stage(const QuadratureStage *stage) {
  return !stage->outer && stage->integral->domain_kind == OVER_LEVEL_SET;
}
static bool is_degenerate(const CellBox *cell, int axis) { return cell->low[axis] == cell->high[axis]; }
static bool is_zero(Interval a) { return a.low == 0 && a.high == 0; }

// Integration along lines

// Sets `behind` and `ahead` to positions one tolerance away from a boundary point, against and along its normal.
static void offset_along_normal(const Geometry *geometry, const CutPoint *point, double behind[AXES],
                                double ahead[AXES]) {
  double step[AXES];
  for (int axis = 0; axis < AXES; axis++) step[axis] = point->normal[axis] * geometry->tolerance[axis];
  normalise_vector(step);
  for (int axis = 0; axis < AXES; axis++) {
    behind[axis] = point->position[axis] - step[axis] * geometry->tolerance[axis];
    ahead[axis] = point->position[axis] + step[axis] * geometry->tolerance[axis];
  }
}

// Returns whether an earlier level set coincides with the surface here. Only the first contributes points.
static bool is_duplicate_surface(const QuadratureStage *stage, const double behind[AXES], const double ahead[AXES]) {
  for (int i = 1; i < stage->count; i++) {
    const LevelSet *other = stage->restrictions[i].level_set;
    if (other < stage->integral->level_set &&
        (level_set_evaluate(other, behind) < 0) != (level_set_evaluate(other, ahead) < 0))
      return true;
  }
  return false;
}

static void append_surface_point(const QuadratureStage *stage, CutPoint point) {
  const CutIntegral *integral = stage->integral;
  const int height = stage->height;
  const double rounding = integral->region->base.rounding[height] / 2;
  if (!restriction_find_root(stage->restrictions, height, stage->cell.low[height] - rounding,
                             stage->cell.high[height] + rounding, point.position))
    return;
  double behind[AXES], ahead[AXES];
  level_set_evaluate_gradient(integral->level_set, point.position, point.normal);
  normalise_vector(point.normal);
  point.weight /= fabs(point.normal[height]);
  if (!isfinite(point.weight)) return;
  offset_along_normal(&integral->region->base, &point, behind, ahead);
  const bool is_outward = implicit_is_inside(integral->region, behind);
  if (is_outward == implicit_is_inside(integral->region, ahead) || is_duplicate_surface(stage, behind, ahead)) return;
  for (int axis = 0; !is_outward && axis < AXES; axis++) point.normal[axis] = 0 - point.normal[axis];
  point.groups = implicit_get_violated_groups(integral->region, is_outward ? ahead : behind);
  g_array_append_val(integral->rule->points, point);
}

// Returns whether `point` belongs to the domain of a volume or face integral. On a face, sets its normal and groups.
static bool accept_point(const CutIntegral *integral, CutPoint *point) {
  if (integral->domain_kind == OVER_VOLUME) return implicit_is_inside(integral->region, point->position);
  double behind[AXES], ahead[AXES];
  for (int axis = 0; axis < AXES; axis++) point->normal[axis] = integral->normal[axis];
  offset_along_normal(&integral->region->base, point, behind, ahead);
  if (!implicit_is_inside(integral->region, behind) || implicit_is_inside(integral->region, ahead)) return false;
  point->groups = implicit_get_violated_groups(integral->region, ahead);
  return true;
}

// Extends a `point` of the base along the height axis of `stage`.
static void integrate_line(const QuadratureStage *stage, CutPoint point) {
  if (is_surface_stage(stage)) {
    append_surface_point(stage, point);
    return;
  }
  const CutRuleBuilder *rule = stage->integral->rule;
  const int height = stage->height;
  const double weight = point.weight;
  LineBreaks breaks;
  breaks.count = 2, breaks.coordinates[0] = stage->cell.low[height], breaks.coordinates[1] = stage->cell.high[height];
  for (int i = 0; i < stage->count; i++)
    restriction_add_breaks(&stage->restrictions[i], point.position, height,
                           stage->integral->region->base.rounding[height], &breaks);
  for (int i = 0; i + 1 < breaks.count; i++) {
    const double length = breaks.coordinates[i + 1] - breaks.coordinates[i];
    point.position[height] = breaks.coordinates[i] + length / 2;
    if (!stage->outer && !accept_point(stage->integral, &point)) continue;
    for (int k = 0; k < rule->count; k++) {
      point.position[height] = breaks.coordinates[i] + length * rule->nodes[k];
      point.weight = weight * length * rule->weights[k];
      if (stage->outer) {
        integrate_line(stage->outer, point);
      } else {
        g_array_append_val(rule->points, point);
      }
    }
  }
}

// Dimension reduction

static void integrate_stage(QuadratureStage stage);

// Returns the variation of the gradient over `cell`, relative to the smallest derivative along `height`: 0 for a plane,
// and infinite if the function may not be monotone. It is the lesser of the values in physical and in reference
// coordinates.
static double measure_gradient_variation(const LevelSetBounds *bounds, const CellBox *cell, int height) {
  const Interval derivative = bounds->gradient[height];
  if (interval_contains_zero(derivative) || isnan(derivative.low)) return INFINITY;
  double physical = 0, reference = 0;
  for (int axis = 0; axis < AXES; axis++) {
    if (is_degenerate(cell, axis)) continue;
    const double variation = bounds->gradient[axis].high - bounds->gradient[axis].low;
    physical = fmax(physical, variation);
    reference =
        fmax(reference, variation * (cell->high[axis] - cell->low[axis]) / (cell->high[height] - cell->low[height]));
  }
  return fmin(physical, reference) / fmin(fabs(derivative.low), fabs(derivative.high));
}

// Sets the height axis that minimises the largest gradient variation, and returns that variation. Ties go to the axis
// along which the first restriction changes most.
static double choose_height(QuadratureStage *stage, const LevelSetBounds *bounds) {
  const int count = is_surface_stage(stage) ? 1 : stage->count;
  double min_variation = INFINITY, steepest = -1;
  for (int axis = AXES - 1; axis >= 0; axis--) {
    if (is_degenerate(&stage->cell, axis)) continue;
    double max_variation = 0, change = 0;
    for (int i = 0; i < count; i++) {
      if (is_surface_stage(stage) || !is_zero(bounds[i].gradient[axis]))
        max_variation = fmax(max_variation, measure_gradient_variation(&bounds[i], &stage->cell, axis));
    }
    if (count > 0)
      change = fabs(bounds->gradient[axis].low + bounds->gradient[axis].high) *
               (stage->cell.high[axis] - stage->cell.low[axis]);
    if (steepest < 0 || max_variation < min_variation || (max_variation == min_variation && change > steepest))
      min_variation = max_variation, steepest = fmax(change, 0), stage->height = axis;
  }
  return min_variation;
}

// Returns whether a restriction may vanish in `subcell`, which may then need further subdivision.
static bool is_cut(const QuadratureStage *stage, const CellBox *subcell) {
  for (int i = 0; i < (is_surface_stage(stage) ? 1 : stage->count); i++) {
    if (interval_contains_zero(restriction_compute_bounds(&stage->restrictions[i], subcell).value)) return true;
  }
  return false;
}

// The cut subcells share the piece budget, so subdivision is deep near a singular point and shallow along a curve.
static void integrate_subcells(const QuadratureStage *stage) {
  QuadratureStage subcells[MAX_SUBCELLS];
  int count = 0, cut_count = 0;
  for (int index = 0; index < MAX_SUBCELLS; index++) {
    subcells[count] = *stage;
    if (cell_box_get_subcell(&stage->cell, index, &subcells[count].cell))
      cut_count += is_cut(stage, &subcells[count++].cell);
  }
  for (int i = 0; i < count; i++) {
    subcells[i].piece_budget /= MAX(cut_count, 1), subcells[i].depth_budget--;
    integrate_stage(subcells[i]);
  }
}

// A level set that is constant along the height is the same on both faces. This does not hold for an intersection,
// which may end inside the cell.
static bool is_constant_along_height(const QuadratureStage *stage, const LevelSetBounds *bounds, int i) {
  return stage->restrictions[i].level_set && is_zero(bounds[i].gradient[stage->height]);
}

static void append_intersections(const QuadratureStage *stage, const LevelSetBounds *bounds, GArray *restrictions) {
  const int height = stage->height, count = is_surface_stage(stage) ? stage->count : MIN(stage->count, MAX_INTERSECTED);
  for (int i = 0; i < (is_surface_stage(stage) ? 1 : count); i++) {
    for (int j = i + 1; j < count; j++) {
      const int root_index = is_zero(bounds[i].gradient[height]) ? j : i;
      const Restriction *a = &stage->restrictions[root_index], *b = &stage->restrictions[i + j - root_index];
      if (is_zero(bounds[root_index].gradient[height]) || is_constant_along_height(stage, bounds, i + j - root_index) ||
          (a->level_set && a->level_set == b->level_set))
        continue;
      const Restriction intersection = restriction_intersect(b, a, height, &stage->cell);
      g_array_append_val(restrictions, intersection);
    }
  }
}

static int compare_depths(gconstpointer a, gconstpointer b) {
  return ((Restriction *)a)->depth - ((Restriction *)b)->depth;
}

static void integrate_base(const QuadratureStage *stage, const LevelSetBounds *bounds) {
  const int height = stage->height;
  g_autoptr(GArray) restrictions = g_array_new(false, false, sizeof(Restriction));
  for (int i = 0; i < stage->count; i++) {
    const Restriction ends[] = {restriction_fix_coordinate(stage->restrictions[i], height, stage->cell.low[height]),
                                restriction_fix_coordinate(stage->restrictions[i], height, stage->cell.high[height])};
    g_array_append_vals(restrictions, ends,
                        is_constant_along_height(stage, bounds, i) ? 1
                        : is_surface_stage(stage) && i > 0         ? 0
                                                                   : 2);
  }
  append_intersections(stage, bounds, restrictions);
  g_array_sort(restrictions, compare_depths);
  QuadratureStage base = {stage->integral,
                          stage,
                          stage->cell,
                          (int)restrictions->len,
                          (Restriction *)(void *)restrictions->data,
                          .piece_budget = BASE_LIMITS.max_pieces,
                          .depth_budget = BASE_LIMITS.max_depth};
  base.cell.high[height] = base.cell.low[height];
  integrate_stage(base);
}

static int count_free_axes(const CellBox *cell) {
  return !is_degenerate(cell, 0) + !is_degenerate(cell, 1) + !is_degenerate(cell, 2);
}

static void integrate_point(const QuadratureStage *stage) {
  CutPoint point = {.weight = 1};
  cell_box_get_centre(&stage->cell, point.position);
  if (stage->outer) {
    integrate_line(stage->outer, point);
  } else if (accept_point(stage->integral, &point)) {
    g_array_append_val(stage->integral->rule->points, point);
  }
}

// Handles a first-stage cell that is not cut, and returns whether it was such a cell.
static bool handle_uncut_cell(const QuadratureStage *stage, const CellBox *interior) {
  const CutIntegral *integral = stage->integral;
  if (stage->outer || integral->domain_kind == OVER_FACE) return false;
  const CellKind kind = implicit_classify_by_intervals(integral->region, interior);
  if (kind == CELL_INSIDE && integral->domain_kind == OVER_VOLUME)
    cell_box_append_tensor_rule(&stage->cell, integral->rule);
  return kind != CELL_CUT;
}

static void integrate_stage(QuadratureStage stage) {
  const int free_axes = count_free_axes(&stage.cell);
  if (free_axes == 0) {
    integrate_point(&stage);
    return;
  }
  const CellBox interior = cell_box_get_interior(&stage.integral->region->base, &stage.cell);
  if (handle_uncut_cell(&stage, &interior)) return;
  g_autofree Restriction *active = g_new(Restriction, stage.count);
  g_autofree LevelSetBounds *bounds = g_new(LevelSetBounds, stage.count);
  int count = 0;
  for (int i = 0; i < stage.count; i++) {
    bounds[count] = restriction_compute_bounds(&stage.restrictions[i], &interior);
    // A level set that is only tangent to a face causes no singularity in the base.
    const Interval value = bounds[count].value;
    const bool is_tangent =
        stage.outer && free_axes > 1 && fmin(-value.low, value.high) < TANGENCY_TOLERANCE * (value.high - value.low);
    const bool may_vanish = interval_contains_zero(value) && !is_tangent;
    if (may_vanish && !restriction_is_zero(&stage.restrictions[i], &interior, stage.integral->region->base.rounding))
      active[count++] = stage.restrictions[i];
    if (count == 0 && is_surface_stage(&stage)) return;
  }
  stage.restrictions = active, stage.count = count;
  const bool needs_subdivision = !(choose_height(&stage, bounds) <= MAX_GRADIENT_VARIATION) ||
                                 count > (stage.outer ? BASE_LIMITS : FIRST_LIMITS).max_restrictions;
  if (needs_subdivision && (free_axes > 1 || is_surface_stage(&stage)) && stage.piece_budget > 1 &&
      stage.depth_budget > 0) {
    integrate_subcells(&stage);
  } else {
    integrate_base(&stage, bounds);
  }
}

static void integrate_cell(const CutIntegral *integral, const CellBox *cell) {
  const GArray *level_sets = integral->region->level_sets;
  g_autofree Restriction *restrictions = g_new0(Restriction, level_sets->len);
  int count = 0;
  if (integral->level_set) restrictions[count++].level_set = integral->level_set;
  for (guint i = 0; i < level_sets->len; i++) {
    if (implicit_get_level_set(integral->region, i) != integral->level_set)
      restrictions[count++].level_set = implicit_get_level_set(integral->region, i);
  }
  integrate_stage((QuadratureStage){integral, nullptr, *cell, count, restrictions,
                                    .piece_budget = FIRST_LIMITS.max_pieces, .depth_budget = FIRST_LIMITS.max_depth});
}

void implicit_append_volume_rule(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule) {
  integrate_cell(&(CutIntegral){.region = (ImplicitRegion *)geometry, .rule = rule, .domain_kind = OVER_VOLUME}, cell);
}

static void integrate_face(const ImplicitRegion *region, const CellBox *cell, int axis, int side,
                           const CutRuleBuilder *rule) {
  const Geometry *geometry = &region->base;
  CellBox face = *cell;
  face.low[axis] = face.high[axis] = side ? cell->high[axis] : cell->low[axis];
  if (fabs(face.low[axis] - (side ? geometry->box.high : geometry->box.low)[axis]) <= geometry->rounding[axis]) return;
  for (guint i = 0; i < region->boundary_count; i++) {
    if (!restriction_is_zero(&(Restriction){.level_set = implicit_get_level_set(region, i)}, &face, geometry->rounding))
      continue;
    CutIntegral integral = {.region = region, .rule = rule, .domain_kind = OVER_FACE};
    integral.normal[axis] = side ? 1 : -1;
    integrate_cell(&integral, &face);
    return;
  }
}

void implicit_append_boundary_rule(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule) {
  const ImplicitRegion *region = (ImplicitRegion *)geometry;
  CellBox neighbourhood = *cell;
  for (int axis = 0; axis < AXES; axis++)
    neighbourhood.low[axis] -= geometry->tolerance[axis], neighbourhood.high[axis] += geometry->tolerance[axis];
  if (implicit_classify_by_intervals(region, &neighbourhood) != CELL_CUT) return;
  for (guint i = 0; i < region->boundary_count; i++)
    integrate_cell(&(CutIntegral){.region = region,
                                  .rule = rule,
                                  .domain_kind = OVER_LEVEL_SET,
                                  .level_set = implicit_get_level_set(region, i)},
                   cell);
  for (int face = 0; face < 2 * geometry->dimension; face++) integrate_face(region, cell, face / 2, face % 2, rule);
}
