// An integral is computed by adaptive cubature: space is partitioned into boxes, and a box is bisected along every axis
// while Gauss rules of two consecutive orders disagree on it. An extremum is found by a multistart search that samples
// the same points and the boundary, and then contracts boxes around the best samples. Above three space axes, both use
// quasi-Monte Carlo.
#include "analysis/functionals.h"

#include <math.h>

#include "model/point_evaluation.h"
#include "problem/domain.h"
#include "problem/term_quadrature.h"

constexpr int POINT_BUDGET = 1 << 17;                 // of the adaptive cubature of one term
constexpr int MAX_INITIAL_POINTS = 4 * POINT_BUDGET;  // of one Gauss rule on all initial boxes
constexpr int QUASIRANDOM_POINTS = 1 << 16;
constexpr int MAX_BISECTION_LEVELS = 30;
constexpr double THRESHOLD_GROWTH = 4;      // of the accepted error of a box, while the bisections exceed the budget
constexpr int RESOLUTION_PER_BOX = 3;       // sample points of the model per initial box, along an axis
constexpr int MIN_BOXES_PER_AXIS = 4;       // before MAX_BOXES is applied
constexpr guint SEARCH_STARTS = 4;          // boxes that the search for an extremum keeps
constexpr double CONTRACTION_FACTOR = 0.6;  // of those boxes in each iteration
constexpr double SEARCH_WIDTH_FACTOR = 10;  // the search ends at this multiple of the tolerance, in initial box widths
// By dimension: the initial boxes, and the Gauss points along each axis of a box.
static const int MAX_BOXES[GEOMETRY_MAX_AXES + 1] = {1, 256, 256, 125};
static const int GAUSS_ORDERS[GEOMETRY_MAX_AXES + 1] = {1, 6, 5, 4};

typedef struct {
  double low[GEOMETRY_MAX_AXES], high[GEOMETRY_MAX_AXES];
  guint first, middle, end;  // its points; for an integral, the lower-order rule has those before `middle`
  double max_value;          // the largest sampled value, in the search for an extremum
  guint argmax;
} CubatureBox;

// The state of the evaluation of one term.
typedef struct {
  const FunctionalContext *context;
  const Problem *problem;
  const Term *term;
  double time;
  int dimension, order;
  TermQuadrature *quadrature;
  Geometry *material;  // if not null, the region of integration instead of `quadrature`
  ModelEvaluator *evaluator;
  GArray *boxes, *points, *values;  // of CubatureBox, CutPoint and double
} TermEvaluation;

#define BOX(evaluation, index) (&g_array_index((evaluation)->boxes, CubatureBox, index))
#define POINT(evaluation, index) (&g_array_index((evaluation)->points, CutPoint, index))
#define VALUE(evaluation, index) g_array_index((evaluation)->values, double, index)

static void append_gauss_rule(TermEvaluation *evaluation, const CubatureBox *box, int count) {
  if (evaluation->material)
    geometry_append_volume_rule(evaluation->material, box->low, box->high, count, evaluation->points);
  else
    term_quadrature_append_points(evaluation->quadrature, box->low, box->high, count, evaluation->points);
}

static void split_boxes(GArray *boxes, int axis, const GArray *breakpoints) {
  for (guint i = 0, count = boxes->len; i < count; i++) {
    for (guint k = breakpoints->len - 1; k-- > 0;) {
      CubatureBox box = g_array_index(boxes, CubatureBox, i);
      box.low[axis] = g_array_index(breakpoints, double, k), box.high[axis] = g_array_index(breakpoints, double, k + 1);
      if (k == 0) g_array_index(boxes, CubatureBox, i) = box;
      if (k > 0 && box.high[axis] > box.low[axis]) g_array_append_val(boxes, box);
    }
  }
}

// The initial boxes end at the breakpoints of the integrand. On a -mesh, a rule has points in every cell, so its order
// is lowered to fit the budget.
static void create_initial_boxes(TermEvaluation *evaluation) {
  const Problem *problem = evaluation->problem;
  const Model *model = &evaluation->context->model;
  int counts[GEOMETRY_MAX_AXES];
  for (int axis = 0; axis < evaluation->dimension; axis++)
    counts[axis] = MAX(model->operations->get_resolution(model->data, axis) / RESOLUTION_PER_BOX, MIN_BOXES_PER_AXIS);
  grid_limit_counts(evaluation->dimension, counts, 2, MAX_BOXES[evaluation->dimension]);
  g_array_set_size(evaluation->boxes, 1), g_array_set_size(evaluation->points, 0);
  for (int axis = 0; axis < evaluation->dimension; axis++) {
    const Axis *range = &problem->axes[axis];
    g_autoptr(GArray) breakpoints = problem_find_breakpoints(problem, axis);
    g_autoptr(GArray) term_breakpoints =
        expr_find_breakpoints(problem->graph, 1, &evaluation->term->residual, axis, range->low, range->high);
    g_array_append_vals(breakpoints, term_breakpoints->data, term_breakpoints->len);
    for (int i = 1; i < counts[axis]; i++)
      g_array_append_vals(breakpoints, &(double){range->low + (range->high - range->low) * i / counts[axis]}, 1);
    g_array_sort(breakpoints, compare_doubles);
    split_boxes(evaluation->boxes, axis, breakpoints);
  }
  for (guint i = 0; i < evaluation->boxes->len; i++) append_gauss_rule(evaluation, BOX(evaluation, i), 1);
  evaluation->order = GAUSS_ORDERS[evaluation->dimension];
  while (evaluation->order > 2 &&
         evaluation->points->len * pow(evaluation->order, evaluation->dimension) > MAX_INITIAL_POINTS)
    evaluation->order--;
}

static double *create_space_time_points(const TermEvaluation *evaluation, guint first) {
  size_t axis_count = evaluation->problem->axis_count, count = evaluation->points->len - first;
  double *points = g_new(double, count *axis_count + 1);
  for (size_t i = 0; i < count; i++) {
    points[(i + 1) * axis_count - 1] = evaluation->time;
    memcpy(points + i * axis_count, POINT(evaluation, first + i)->position, evaluation->dimension * sizeof *points);
  }
  return points;
}

static PetscErrorCode sample_boxes(TermEvaluation *evaluation, void (*append_points)(TermEvaluation *, CubatureBox *)) {
  g_array_set_size(evaluation->points, 0);
  for (guint i = 0; i < evaluation->boxes->len; i++) {
    BOX(evaluation, i)->first = evaluation->points->len;
    append_points(evaluation, BOX(evaluation, i));
    BOX(evaluation, i)->end = evaluation->points->len;
  }
  guint count = evaluation->points->len;
  g_autofree double *points = create_space_time_points(evaluation, 0),
                    *normals = g_new(double, (size_t)count *MESH_MAX_AXES + 1);
  for (guint i = 0; i < count; i++)
    memcpy(normals + i * MESH_MAX_AXES, POINT(evaluation, i)->normal, sizeof(double[MESH_MAX_AXES]));
  return model_evaluator_evaluate_points(evaluation->evaluator, count, points, normals,
                                         &g_array_index(g_array_set_size(evaluation->values, count), double, 0));
}

static void append_rule_pair(TermEvaluation *evaluation, CubatureBox *box) {
  append_gauss_rule(evaluation, box, evaluation->order);
  box->middle = evaluation->points->len;
  append_gauss_rule(evaluation, box, evaluation->order + 1);
}

static double compute_weighted_sum(const TermEvaluation *evaluation, guint first, guint end) {
  double sum = 0;
  for (guint i = first; i < end; i++) sum += POINT(evaluation, i)->weight * VALUE(evaluation, i);
  return sum;
}

static void bisect_box(int dimension, const CubatureBox *box, GArray *boxes) {
  for (int child_index = 0; child_index < 1 << dimension; child_index++) {
    CubatureBox child = *box;
    for (int axis = 0; axis < dimension; axis++)
      (child_index >> axis & 1 ? child.low : child.high)[axis] = (box->low[axis] + box->high[axis]) / 2;
    g_array_append_val(boxes, child);
  }
}

static double estimate_box_error(const TermEvaluation *evaluation, const CubatureBox *box) {
  return fabs(compute_weighted_sum(evaluation, box->middle, box->end) -
              compute_weighted_sum(evaluation, box->first, box->middle));
}

// Raises the error `threshold` until the boxes above it can be bisected with half of the remaining points.
static double choose_error_threshold(const TermEvaluation *evaluation, double threshold, double remaining_points) {
  for (double required_points = INFINITY; required_points > fmax(remaining_points / 2, 0);
       threshold *= THRESHOLD_GROWTH) {
    required_points = 0;
    for (guint i = 0; i < evaluation->boxes->len; i++)
      if (estimate_box_error(evaluation, BOX(evaluation, i)) > threshold)
        required_points += ldexp(BOX(evaluation, i)->end - BOX(evaluation, i)->first, evaluation->dimension);
  }
  return threshold / THRESHOLD_GROWTH;
}

static PetscErrorCode integrate_adaptively(TermEvaluation *evaluation, double *total) {
  double threshold = 0, remaining_points = POINT_BUDGET;
  for (int level = 0; evaluation->boxes->len > 0; level++) {
    g_autoptr(GArray) next = g_array_new(FALSE, TRUE, sizeof(CubatureBox));
    PetscCall(sample_boxes(evaluation, append_rule_pair));
    for (guint i = 0; level == 0 && i < evaluation->points->len; i++)
      threshold +=
          fabs(compute_weighted_sum(evaluation, i, i + 1)) * evaluation->context->tolerance / evaluation->boxes->len;
    remaining_points -= evaluation->points->len;
    const double accepted = level < MAX_BISECTION_LEVELS && threshold > 0
                                ? choose_error_threshold(evaluation, threshold, remaining_points)
                                : INFINITY;
    for (const CubatureBox *box = BOX(evaluation, 0); box < BOX(evaluation, evaluation->boxes->len); box++) {
      if (estimate_box_error(evaluation, box) > accepted)
        bisect_box(evaluation->dimension, box, next);
      else
        *total += compute_weighted_sum(evaluation, box->middle, box->end);
    }
    g_array_append_vals(g_array_set_size(evaluation->boxes, 0), next->data, next->len);
  }
  return 0;
}

// An extremum over the domain is often on the boundary, where there are no Gauss points, so they are also projected
// there.
static void append_search_points(TermEvaluation *evaluation, CubatureBox *box) {
  const Problem *problem = evaluation->problem;
  append_gauss_rule(evaluation, box, evaluation->order | 1);
  if (evaluation->term->kind == TERM_BOUNDARY || evaluation->term->kind == TERM_POINT) return;
  guint inner_end = evaluation->points->len;
  for (int side = 0; side < 2 * evaluation->dimension; side++) {
    int axis = side / 2;
    double end = side % 2 ? problem->axes[axis].high : problem->axes[axis].low;
    for (guint i = box->first, count = evaluation->points->len;
         (side % 2 ? box->high : box->low)[axis] == end && i < count; i++) {
      CutPoint projected = *POINT(evaluation, i);
      projected.position[axis] = end;
      g_array_append_val(evaluation->points, projected);
    }
  }
  g_autofree double *points = create_space_time_points(evaluation, inner_end);
  g_autofree bool *inside = domain_contains_points(problem, evaluation->points->len - inner_end, points);
  for (guint i = evaluation->points->len; i-- > inner_end;)
    if (!inside[i - inner_end]) g_array_remove_index_fast(evaluation->points, i);
  if (problem->geometry)
    geometry_append_boundary_rule(problem->geometry, box->low, box->high, evaluation->order | 1, evaluation->points);
}

static int compare_boxes_descending(gconstpointer a, gconstpointer b) {
  return compare_doubles(&((const CubatureBox *)b)->max_value, &((const CubatureBox *)a)->max_value);
}

static void contract_box(const TermEvaluation *evaluation, CubatureBox *box, double factor) {
  for (int axis = 0; axis < evaluation->dimension; axis++) {
    const Axis *range = &evaluation->problem->axes[axis];
    double centre = POINT(evaluation, box->argmax)->position[axis],
           half_width = factor * (box->high[axis] - box->low[axis]) / 2;
    box->low[axis] = fmax(centre - half_width, range->low), box->high[axis] = fmin(centre + half_width, range->high);
  }
}

// Sets `*maximum` to the larger of itself and the term's maximum.
static PetscErrorCode search_maximum(TermEvaluation *evaluation, double *maximum) {
  for (int iteration = 0; evaluation->boxes->len > 0 &&
                          pow(CONTRACTION_FACTOR, iteration) > SEARCH_WIDTH_FACTOR * evaluation->context->tolerance;
       iteration++) {
    double min_value = INFINITY;
    PetscCall(sample_boxes(evaluation, append_search_points));
    for (CubatureBox *box = BOX(evaluation, 0); box < BOX(evaluation, evaluation->boxes->len); box++) {
      box->max_value = -INFINITY;
      for (guint i = box->first; i < box->end; i++) {
        if (VALUE(evaluation, i) > box->max_value) box->max_value = VALUE(evaluation, i), box->argmax = i;
        min_value = fmin(min_value, VALUE(evaluation, i));
      }
    }
    g_array_sort(evaluation->boxes, compare_boxes_descending);
    *maximum = fmax(*maximum, BOX(evaluation, 0)->max_value);
    guint kept_count = 0;
    for (;
         kept_count < MIN(SEARCH_STARTS, evaluation->boxes->len) && BOX(evaluation, kept_count)->max_value > min_value;
         kept_count++)
      contract_box(evaluation, BOX(evaluation, kept_count), iteration == 0 ? 1 : CONTRACTION_FACTOR);
    g_array_set_size(evaluation->boxes, kept_count);
  }
  return 0;
}

static PetscErrorCode evaluate_quasirandom(const TermEvaluation *evaluation, Expr integrand, bool is_integral,
                                           double *value) {
  const Problem *problem = evaluation->problem;
  const Term *term = evaluation->term;
  size_t axis_count = problem->axis_count, count = evaluation->dimension && !term->point ? QUASIRANDOM_POINTS : 1;
  g_autofree double *points = g_new(double, count *axis_count), *values = g_new(double, 2 * count);
  Expr where = term->where == EXPR_NONE ? expr_constant(problem->graph, 1) : term->where;
  g_autoptr(ModelEvaluator) evaluator = model_evaluator_create(
      evaluation->context->comm, problem, evaluation->context->model, 2, (Expr[]){integrand, where});
  double weight = 1.0 / (double)count;
  quasirandom_fill_points(problem, 0, (int)count, points);
  for (int axis = 0; axis < problem->axis_count; axis++) {
    const Axis *range = &problem->axes[axis];
    double fixed_coordinate = axis >= evaluation->dimension ? evaluation->time
                              : term->point                 ? term->point[axis]
                              : axis == term->axis          ? (term->side ? range->high : range->low)
                                                            : NAN;
    if (isnan(fixed_coordinate)) weight *= range->high - range->low;
    for (size_t i = 0; !isnan(fixed_coordinate) && i < count; i++) points[i * axis_count + axis] = fixed_coordinate;
  }
  PetscCall(model_evaluator_evaluate_points(evaluator, count, points, nullptr, values));
  for (size_t i = 0; i < count; i++)
    if (values[count + i] != 0) *value = is_integral ? *value + weight * values[i] : fmax(*value, values[i]);
  return 0;
}

static PetscErrorCode evaluate_term(const FunctionalContext *context, const Term *term, ReductionKind kind, double time,
                                    double *value) {
  const Problem *problem = context->problem;
  Expr integrand =
      expr_multiply(problem->graph, expr_constant(problem->graph, kind == REDUCTION_MINIMUM ? -1 : 1), term->residual);
  if (term->kind == TERM_INITIAL || term->kind == TERM_TERMINAL)
    time = term->side ? problem->axes[term->axis].high : problem->axes[term->axis].low;
  TermEvaluation evaluation = {context, problem, term, time, .dimension = problem->space_count};
  if (evaluation.dimension == 0 || evaluation.dimension > GEOMETRY_MAX_AXES || term->point)
    return evaluate_quasirandom(&evaluation, integrand, kind == REDUCTION_INTEGRAL, value);
  if (!term_has_no_side(term) && term->where != EXPR_NONE)
    integrand = expr_if(problem->graph, term->where, integrand,
                        expr_constant(problem->graph, kind == REDUCTION_INTEGRAL ? 0 : -INFINITY));
  g_autoptr(TermQuadrature) quadrature = evaluation.quadrature = term_quadrature_create(problem, term);
  g_autoptr(ModelEvaluator) evaluator = evaluation.evaluator =
      model_evaluator_create(context->comm, problem, context->model, 1, &integrand);
  g_autoptr(GArray) boxes = evaluation.boxes = g_array_new(FALSE, TRUE, sizeof(CubatureBox));
  g_autoptr(GArray) points = evaluation.points = g_array_new(FALSE, TRUE, sizeof(CutPoint));
  g_autoptr(GArray) values = evaluation.values = g_array_new(FALSE, FALSE, sizeof(double));
  const GPtrArray *materials = term->kind == TERM_EQUATION ? context->materials : nullptr;
  for (guint i = 0; i < (materials ? materials->len : 1); i++) {
    evaluation.material = materials ? materials->pdata[i] : nullptr;
    create_initial_boxes(&evaluation);
    PetscCall((kind == REDUCTION_INTEGRAL ? integrate_adaptively : search_maximum)(&evaluation, value));
  }
  return 0;
}

PetscErrorCode functional_evaluate(const FunctionalContext *context, const Reduction *reduction, double time,
                                   double *value) {
  *value = reduction->kind == REDUCTION_INTEGRAL ? 0 : -INFINITY;
  for (int i = 0; i < reduction->term_count; i++)
    PetscCall(evaluate_term(context, &reduction->terms[i], reduction->kind, time, value));
  if (reduction->kind == REDUCTION_MINIMUM) *value = 0 - *value;
  return 0;
}
