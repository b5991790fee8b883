#include "methods/spline/adapt/error_measures.h"

#include <math.h>

#include "methods/common/error_estimator.h"
#include "methods/spline/loss/linearisation.h"
#include "methods/spline/space/conditions.h"
#include "methods/spline/space/quadrature.h"

static const struct {
  double rounding;        // the rounding error of a residual, relative to its magnitude for the highest wavenumber
  double noise_ratio;     // a field whose norm is below this multiple of its distance is indistinguishable from zero,
  double rounding_ratio;  // as is one below this multiple of the rounding error of the largest field
  double time_rounding;   // window ends closer than this fraction of the window's length are equal
  double centre_offsets[4];  // of a scan's extra breaks from each feature centre, relative to the axis
} MEASURES = {.rounding = 1e-14,
              .noise_ratio = 2,
              .rounding_ratio = 100,
              .time_rounding = 1e-9,
              .centre_offsets = {-1e-2, -1e-5, 1e-5, 1e-2}};

// The integrands of a term are 1, its squared residual, and the squares of its partial derivatives. The first equation
// has two more for each field: the squares of its value and of its distance.
typedef struct {
  GArray *partials, *integrands;
  double *integrals;
  double *window_integrals;  // [window][2] the first two integrals of each window
} TermIntegrals;

typedef struct {
  const ErrorMeasures *measures;
  const Problem *problem;
  MPI_Comm comm;
  TermIntegrals *term_data;  // [term]
  SplineQuadrature quadrature;
  int subdivisions[SPLINE_MAX_AXES];
  int window_index;  // of the window being integrated
} ErrorIntegrator;

enum { FIELD_INTEGRAND_VALUE, FIELD_INTEGRAND_DISTANCE, FIELD_INTEGRAND_COUNT };

static TermIntegrals create_term_integrals(const ErrorIntegrator *integrator, int index) {
  const Problem *problem = integrator->problem;
  Graph *graph = problem->graph;
  Expr residual = term_get_masked_residual(problem, &problem->terms[index]);
  TermIntegrals term_integrals = {residual_linearise(graph, residual, problem->field_count),
                                  g_array_new(false, false, sizeof(Expr)),
                                  .window_integrals = g_new0(double, 2 * integrator->measures->spline->windows->len)};
  expr_append_square(graph, expr_constant(graph, 1), term_integrals.integrands);
  residual_append_squares(graph, residual, term_integrals.partials, term_integrals.integrands);
  for (int field = 0; index == 0 && field < problem->field_count; field++) {
    Channel channel = {.field = field};
    Expr value = expr_channel(graph, channel);
    Expr other = integrator->measures->other ? channel_get_role_variable(graph, channel, FIELD_ROLE_OTHER) : value;
    expr_append_square(graph, value, term_integrals.integrands);
    expr_append_square(graph, other == value ? expr_constant(graph, 0) : expr_subtract(graph, value, other),
                       term_integrals.integrands);
  }
  for (guint i = 0; problem->terms[index].kind == TERM_EQUATION && i < term_integrals.integrands->len; i++)
    g_array_index(term_integrals.integrands, Expr, i) =
        expr_mask_to_domain(problem, g_array_index(term_integrals.integrands, Expr, i));
  term_integrals.integrals = g_new0(double, term_integrals.integrands->len);
  return term_integrals;
}

static void clear_term_integrals(TermIntegrals *term_integrals) {
  g_array_unref(term_integrals->partials);
  g_array_unref(term_integrals->integrands);
  g_free(term_integrals->integrals);
  g_free(term_integrals->window_integrals);
}

// Returns Gauss points between `low` and `high`. Cells are also split at the problem's breakpoints, so that a short
// pulse cannot fall between the points, and in a scan around the feature centres.
static AxisPoints create_axis_points(const ErrorIntegrator *integrator, const Basis *basis, int axis, double low,
                                     double high) {
  g_autoptr(GArray) breaks = g_array_copy(integrator->measures->options->breakpoints[axis]);
  g_array_append_vals(breaks, basis_get_breaks(basis), basis->span_count + 1);
  const GArray *centres = integrator->measures->options->feature_centres[axis];
  const Axis *range = &integrator->problem->axes[axis];
  for (guint i = 0; integrator->measures->scan_point_count > 0 && i < centres->len; i++)
    for (size_t k = 0; k < G_N_ELEMENTS(MEASURES.centre_offsets); k++)
      g_array_append_vals(
          breaks,
          &(double){g_array_index(centres, double, i) + MEASURES.centre_offsets[k] * (range->high - range->low)}, 1);
  g_array_sort(breaks, compare_doubles);
  double *values = (double *)breaks->data;
  for (guint i = 0; i < breaks->len; i++) values[i] = CLAMP(values[i], low, high);
  return axis_points_create_gauss((int)breaks->len - 1, values, integrator->subdivisions[axis], basis->degree + 1);
}

// Subdivides the cells of the axis with the fewest points, until the total is scan_point_count.
static void choose_subdivisions(ErrorIntegrator *integrator) {
  const Spline *spline = integrator->measures->spline;
  double counts[SPLINE_MAX_AXES] = {0}, total = 1;
  for (int axis = 0; axis < integrator->problem->axis_count; axis++) {
    integrator->subdivisions[axis] = 1;
    total *= counts[axis] = spline_count_axis_points(spline, axis);
  }
  while (total < integrator->measures->scan_point_count) {
    int *subdivisions = integrator->subdivisions, sparsest = 0;
    for (int axis = 1; axis < integrator->problem->axis_count; axis++)
      if (counts[axis] * subdivisions[axis] < counts[sparsest] * subdivisions[sparsest]) sparsest = axis;
    total *= (subdivisions[sparsest] + 1.0) / subdivisions[sparsest];
    subdivisions[sparsest]++;
  }
}

// Integrates over the part of `window` between `low` and `high` on the last axis, which lies within the window `other`.
static PetscErrorCode integrate_overlap(ErrorIntegrator *integrator, const SplineWindow *window,
                                        const SplineWindow *other, double low, double high) {
  const Problem *problem = integrator->problem;
  SplineQuadrature *quadrature = &integrator->quadrature;
  int last = problem->axis_count - 1;
  WindowView view, other_view = {};
  PetscFunctionBeginUser;
  axis_points_destroy(&quadrature->points[last]);
  quadrature->points[last] = create_axis_points(integrator, &window->bases[last], last, low, high);
  quadrature_partition(quadrature, integrator->comm, problem, window);
  PetscCall(window_view_create(integrator->comm, window, &quadrature->patch, quadrature->bounds, &view));
  if (other)
    PetscCall(window_view_create(integrator->comm, other, &quadrature->patch, quadrature->bounds, &other_view));
  GhostedArray coefficients[FIELD_ROLE_COUNT] = {[FIELD_ROLE_STATE] = view.input,
                                                 [FIELD_ROLE_OTHER] = other_view.input};
  for (int i = 0; i < problem->term_count; i++) {
    const Term *term = &problem->terms[i];
    if (term_is_initial_or_terminal(term) &&
        (term->side ? high < problem->axes[last].high : low > problem->axes[last].low))
      continue;
    TermIntegrals *term_integrals = &integrator->term_data[i];
    GridPatch patch = quadrature_get_term_patch(quadrature, problem, window, term, 0);
    TensorOperator *integration =
        halo_create_operator(problem->graph, &patch, coefficients, nullptr, nullptr,
                             (int)term_integrals->integrands->len, (Expr *)term_integrals->integrands->data);
    g_autofree double *integrals = g_new0(double, term_integrals->integrands->len);
    tensor_operator_apply(integration, integrals);
    for (guint k = 0; k < term_integrals->integrands->len; k++) term_integrals->integrals[k] += integrals[k];
    for (int k = 0; k < 2; k++) term_integrals->window_integrals[2 * integrator->window_index + k] += integrals[k];
    tensor_operator_destroy(integration);
  }
  PetscCall(window_view_destroy(&view));
  PetscCall(window_view_destroy(&other_view));
  PetscFunctionReturn(0);
}

static PetscErrorCode integrate_window(ErrorIntegrator *integrator, const SplineWindow *window) {
  const Spline *other = integrator->measures->other;
  int last = window->axis_count - 1;
  double low = basis_get_endpoint(&window->bases[last], 0), end = basis_get_endpoint(&window->bases[last], 1);
  PetscFunctionBeginUser;
  quadrature_destroy(&integrator->quadrature);
  for (int axis = 0; axis < last; axis++)
    integrator->quadrature.points[axis] =
        create_axis_points(integrator, &window->bases[axis], axis, basis_get_endpoint(&window->bases[axis], 0),
                           basis_get_endpoint(&window->bases[axis], 1));
  while (low < end) {
    double margin = MEASURES.time_rounding * basis_get_length(&window->bases[last]);
    const SplineWindow *other_window =
        other ? spline_get_window(other, spline_find_window(other, low + margin)) : nullptr;
    double high = other_window ? basis_get_endpoint(&other_window->bases[last], 1) : end;
    if (high > end - margin || high <= low) high = end;
    PetscCall(integrate_overlap(integrator, window, other_window, low, high));
    low = high;
  }
  PetscFunctionReturn(0);
}

static double get_rms(const TermIntegrals *term_integrals, size_t index) {
  return sqrt(term_integrals->integrals[index] / term_integrals->integrals[0]);
}

static double get_field_norm(const ErrorIntegrator *integrator, size_t field, int integrand) {
  const TermIntegrals *term_integrals = &integrator->term_data[0];
  return get_rms(term_integrals, 2 + term_integrals->partials->len + field * FIELD_INTEGRAND_COUNT + integrand);
}

// Whether an equation in `field` has a nonzero source, and only fields that are marked in is_zero[field].
static bool has_source(const ErrorIntegrator *integrator, const bool is_zero[], int field) {
  const Problem *problem = integrator->problem;
  for (int i = 0; i < problem->term_count; i++) {
    const GArray *partials = integrator->term_data[i].partials;
    Expr source = problem->terms[i].residual, zero = expr_constant(problem->graph, 0);
    bool involved = false, all_zero = true;
    for (guint k = 0; k < partials->len && all_zero; k++) {
      const ResidualPartial *partial = &g_array_index(partials, ResidualPartial, k);
      involved |= partial->channel.field == field, all_zero = is_zero[partial->channel.field];
      source = expr_substitute_constant(problem->graph, source, partial->variable, 0);
    }
    if (involved && all_zero && source != zero && problem->terms[i].kind == TERM_EQUATION) return true;
  }
  return false;
}

// A field's errors are relative to its norm. If it is indistinguishable from zero, and no source excludes that, they
// are relative to the magnitude that the equations give it.
static void set_reference_norms(const ErrorIntegrator *integrator) {
  const ErrorMeasures *measures = integrator->measures;
  int field_count = integrator->problem->field_count;
  g_autofree bool *is_zero = g_new(bool, field_count);
  double amplitude = 0;
  for (int field = 0; field < field_count; field++)
    amplitude = fmax(amplitude, get_field_norm(integrator, field, FIELD_INTEGRAND_VALUE) / measures->scales[field]);
  for (int field = 0; field < field_count; field++)
    is_zero[field] = get_field_norm(integrator, field, FIELD_INTEGRAND_VALUE) <
                     fmax(MEASURES.noise_ratio * get_field_norm(integrator, field, FIELD_INTEGRAND_DISTANCE),
                          MEASURES.rounding_ratio * MEASURES.rounding * amplitude * measures->scales[field]);
  for (int field = 0; field < field_count; field++)
    measures->reference_norms[field] = is_zero[field] && !has_source(integrator, is_zero, field)
                                           ? amplitude * measures->scales[field]
                                           : get_field_norm(integrator, field, FIELD_INTEGRAND_VALUE);
}

static double get_relative_distance(const ErrorIntegrator *integrator) {
  double largest = 0;
  for (int field = 0; field < integrator->problem->field_count; field++) {
    double distance = get_field_norm(integrator, field, FIELD_INTEGRAND_DISTANCE);
    if (!isfinite(distance)) return INFINITY;
    if (distance > 0) largest = fmax(largest, distance / integrator->measures->reference_norms[field]);
  }
  return largest;
}

// Returns the L1 norm in time of the L2 norm in space. That bounds the error of an evolution equation, and stays finite
// after rough initial data.
static double get_mean_residual(const ErrorIntegrator *integrator, const TermIntegrals *term_integrals) {
  double sum = 0;
  for (size_t i = 0; i < integrator->measures->spline->windows->len; i++)
    sum += sqrt(term_integrals->window_integrals[2 * i]) * sqrt(term_integrals->window_integrals[2 * i + 1]);
  return sum == 0 ? 0 : sum / term_integrals->integrals[0];
}

// Returns the wavenumber whose second derivative amplifies rounding errors as the cells do, in the mean square.
static double get_noise_wavenumber(const Basis *basis) {
  double sum = 0;
  for (const double *knot = basis_get_breaks(basis); knot < basis_get_breaks(basis) + basis->span_count; knot++)
    if (knot[1] > knot[0]) sum += pow(basis_get_length(basis) / (knot[1] - knot[0]), 3);
  return basis->degree * pow(sum, 0.25) / basis_get_length(basis);
}

// The magnitude of a term is its response to the lowest wavenumbers of the domain, and its rounding error is in
// proportion to its response to `max_wavenumbers`.
static double get_relative_residual(const ErrorIntegrator *integrator, const TermIntegrals *term_integrals,
                                    const double max_wavenumbers[]) {
  const Problem *problem = integrator->problem;
  double min_wavenumbers[SPLINE_MAX_AXES], magnitude = 0, noise = 0;
  double residual = get_mean_residual(integrator, term_integrals);
  int term = (int)(term_integrals - integrator->term_data);
  int interface_axis = term_get_interface_axis(&problem->terms[term]);
  for (int axis = 0; axis < problem->axis_count; axis++)
    min_wavenumbers[axis] = 1 / (problem->axes[axis].high - problem->axes[axis].low);
  for (guint i = 0; i < term_integrals->partials->len; i++) {
    Channel channel = g_array_index(term_integrals->partials, ResidualPartial, i).channel;
    double sensitivity = get_rms(term_integrals, 2 + i) * integrator->measures->reference_norms[channel.field];
    if (!isfinite(sensitivity)) continue;
    magnitude += sensitivity * channel_compute_symbol(channel, min_wavenumbers, interface_axis);
    noise += sensitivity * channel_compute_symbol(channel, max_wavenumbers, interface_axis);
  }
  if (!isfinite(residual)) return INFINITY;
  double significant = residual > MEASURES.rounding * noise ? (residual - MEASURES.rounding * noise) / magnitude : 0;
  double suspect_residual = term == integrator->measures->suspect_term ? integrator->measures->suspect_residual : 0;
  return residual / magnitude >= STAGNATION_RATIO * suspect_residual ? fmax(significant, suspect_residual)
                                                                     : significant;
}

PetscErrorCode error_measures_compute(MPI_Comm comm, ErrorMeasures *measures) {
  const Problem *problem = measures->spline->problem;
  g_autofree TermIntegrals *term_data = g_new(TermIntegrals, problem->term_count);
  ErrorIntegrator integrator = {measures, problem, comm, .term_data = term_data,
                                .quadrature.global_scalars = measures->global_unknowns};
  double max_wavenumbers[SPLINE_MAX_AXES] = {0};
  PetscLogEvent event;
  PetscFunctionBeginUser;
  PetscCall(PetscLogEventRegister("SplineEstimate", PETSC_OBJECT_CLASSID, &event));
  PetscCall(PetscLogEventBegin(event, 0, 0, 0, 0));
  choose_subdivisions(&integrator);
  for (int i = 0; i < problem->term_count; i++) term_data[i] = create_term_integrals(&integrator, i);
  for (int index = 0; index < (int)measures->spline->windows->len; index++) {
    integrator.window_index = index;
    PetscCall(integrate_window(&integrator, spline_get_window(measures->spline, index)));
    for (int axis = 0; axis < problem->axis_count; axis++)
      max_wavenumbers[axis] =
          fmax(max_wavenumbers[axis], get_noise_wavenumber(&spline_get_window(measures->spline, index)->bases[axis]));
  }
  for (const TermIntegrals *term_integrals = term_data; term_integrals < term_data + problem->term_count;
       term_integrals++) {
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, term_integrals->integrals, (int)term_integrals->integrands->len,
                               MPI_DOUBLE, MPI_SUM, comm));
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, term_integrals->window_integrals, 2 * (int)measures->spline->windows->len,
                               MPI_DOUBLE, MPI_SUM, comm));
  }
  if (measures->scan_point_count == 0) set_reference_norms(&integrator);
  measures->distance = get_relative_distance(&integrator);
  for (int i = 0; i < problem->term_count; i++)
    measures->residuals[i] = get_relative_residual(&integrator, &term_data[i], max_wavenumbers);
  for (int i = 0; i < problem->term_count; i++) clear_term_integrals(&term_data[i]);
  quadrature_destroy(&integrator.quadrature);
  PetscCall(PetscLogEventEnd(event, 0, 0, 0, 0));
  PetscFunctionReturn(0);
}
