// Groups the residuals of a window into blocks by the region on which they hold. Sides with identical residuals share
// one block, so that a box with a thousand dimensions has one boundary block instead of two thousand.
#include <math.h>
#include <string.h>

#include "expr/auxiliary.h"
#include "methods/pinn/ansatz/formulation_impl.h"
#include "methods/pinn/loss/constraints.h"
#include "methods/pinn/loss/point_sets.h"

typedef struct {
  // A slab between two breakpoints of the data gets its own block if it is thinner than this fraction of the axis.
  double max_slab_thickness;
  guint max_slabs_per_axis;
  double slab_point_fraction;
  double point_condition_fraction;  // the point_fraction of a TERM_POINT block
  // A part of a geometry's boundary counts as its measure over that of a typical side, clamped to this range.
  double min_piece_weight, max_piece_weight;
  double interface_offset;  // of the two sites from an interface, relative to the magnitude of the coordinate
  // In an inverse problem the measurements initially outweigh the equations, whose constants may be far off.
  double initial_data_weight;
} ResidualBlockParameters;

static constexpr ResidualBlockParameters BLOCKS = {
    .max_slab_thickness = 1.0 / 32,
    .max_slabs_per_axis = 16,
    .slab_point_fraction = 0.1,
    .point_condition_fraction = 0.1,
    .min_piece_weight = 0.5,
    .max_piece_weight = 4,
    .interface_offset = 1e-14,
    .initial_data_weight = 64,
};

static void clear_block(void *pointer) {
  ResidualBlock *block = pointer;
  sampling_domain_clear(&block->region);
  g_array_unref(block->residuals);
  g_array_unref(block->residual_scales);
}

// The returned pointer is valid until the next block is added.
static ResidualBlock *add_block(Formulation *formulation, TermKind kind, ResidualRole role) {
  const ResidualBlock block = {.kind = kind,
                               .role = role,
                               .region = sampling_domain_copy(formulation->box),
                               .second_site = SAME_SITE,
                               .residuals = g_array_new(FALSE, FALSE, sizeof(Expr)),
                               .residual_scales = g_array_new(FALSE, FALSE, sizeof(double)),
                               .loss_fraction = 1,
                               .point_fraction = 1,
                               .data_weight = 1};
  g_array_append_val(formulation->blocks, block);
  return &g_array_index(formulation->blocks, ResidualBlock, formulation->blocks->len - 1);
}

static void remove_last_block(Formulation *formulation) {
  g_array_remove_index(formulation->blocks, formulation->blocks->len - 1);
}

static void remove_last_block_if_empty(Formulation *formulation) {
  if (formulation_get_block(formulation, formulation->blocks->len - 1)->residuals->len == 0)
    remove_last_block(formulation);
}

// Returns whether `term` holds on a piece of a geometry's boundary, rather than on a whole side of the box.
static bool is_on_piece(const Problem *problem, const Term *term) {
  return problem->geometry && term->kind == TERM_BOUNDARY && term->where != EXPR_NONE;
}

static void add_terms(const Formulation *formulation, ResidualBlock *block, int axis, int end) {
  const Problem *problem = formulation->problem;
  for (int i = 0; i < problem->term_count; i++) {
    const Term *term = &problem->terms[i];
    if (term->kind != block->kind || formulation->roles[i] != block->role) continue;
    if (axis >= 0 && (term->axis != axis || term->side != end)) continue;
    if (!is_on_piece(problem, term))
      g_array_append_vals(block->residuals, &(Expr){term_get_selected_residual(problem, term)}, 1);
  }
}

static bool is_same_piece(const Term *a, const Term *b) {
  return a->kind == b->kind && a->axis == b->axis && a->side == b->side && a->where == b->where;
}

// Adds the block for the boundary piece of `first`, unless an earlier term is on the same piece.
static void add_boundary_piece(Formulation *formulation, const Term *first) {
  const Problem *problem = formulation->problem;
  for (const Term *term = problem->terms; term < first; term++)
    if (is_same_piece(term, first)) return;
  ResidualBlock *block = add_block(formulation, TERM_BOUNDARY, ROLE_PENALTY);
  const double measure = region_restrict_to_term(&block->region, problem, first);
  for (const Term *term = first; measure > 0 && term < problem->terms + problem->term_count; term++)
    if (is_same_piece(term, first))
      g_array_append_vals(block->residuals, &(Expr){term_get_selected_residual(problem, term)}, 1);
  block->loss_fraction = block->point_fraction =
      CLAMP(measure / pow(formulation->volume, 1 - 1.0 / problem->space_count), BLOCKS.min_piece_weight,
            BLOCKS.max_piece_weight);
  remove_last_block_if_empty(formulation);
}

static bool has_same_residuals(const ResidualBlock *a, const ResidualBlock *b) {
  return a->kind == b->kind && a->role == b->role && a->residuals->len == b->residuals->len &&
         memcmp(a->residuals->data, b->residuals->data, a->residuals->len * sizeof(Expr)) == 0;
}

static void add_side(Formulation *formulation, TermKind kind, ResidualRole role, int axis, int end) {
  ResidualBlock *block = add_block(formulation, kind, role);
  add_terms(formulation, block, axis, end);
  if (block->residuals->len == 0) {
    remove_last_block(formulation);
    return;
  }
  if (kind == TERM_BOUNDARY) sampling_domain_set_list(&block->region, (PointList){});
  ResidualBlock *first = formulation_get_block(formulation, 0);
  while (!has_same_residuals(first, block)) first++;
  sampling_domain_add_side(&first->region, sampling_domain_get_side(formulation->box, axis, end));
  first->loss_fraction = first->point_fraction = first->region.side_count;
  if (first != block) g_array_set_size(block->residuals, 0);
  remove_last_block_if_empty(formulation);
}

// Adds residuals that equate the derivatives of `field` along `axis`, up to `max_order`, with those at the second site.
static void add_continuity_residuals(const Formulation *formulation, ResidualBlock *block, int field, int axis,
                                     int max_order) {
  Graph *graph = formulation->problem->graph;
  for (int order = 0; order <= max_order; order++) {
    const Expr here = expr_channel(graph, channel_make_derivative(field, axis, order));
    const Expr there =
        expr_channel(graph, channel_make_derivative(auxiliary_get_id(AUXILIARY_FIELD_COPY, field), axis, order));
    g_array_append_vals(block->residuals, &(Expr){expr_subtract(graph, here, there)}, 1);
  }
}

// Adds a block on the plane `first` whose second site is on the plane `second`. Returns null if the plane does not
// intersect the geometry.
static ResidualBlock *add_plane_pair(Formulation *formulation, int axis, double first, double second) {
  ResidualBlock *block = add_block(formulation, TERM_BOUNDARY, ROLE_PENALTY);
  block->region.low[axis] = block->region.high[axis] = first;
  block->second_site.side = (AxisPlane){axis, second};
  if (region_restrict_to_shape(&block->region, formulation->problem) > 0) return block;
  remove_last_block(formulation);
  return nullptr;
}

static Expr move_to_second_site(const Problem *problem, Expr e) {
  g_auto(VariableSet) variables = variable_set_collect(problem->graph, 1, &e);
  for (int i = 0; i < variables.count; i++) {
    Channel channel = variables.channels[i];
    if (channel.field >= 0) channel.field = auxiliary_get_id(AUXILIARY_FIELD_COPY, channel.field);
    variables.images[i] = expr_channel(problem->graph, channel);
  }
  return variable_set_substitute(problem->graph, variables, e);
}

// Flux continuity, between two sites just below and just above each interface.
static void add_interfaces(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  ResidualBlock *block = nullptr;
  for (const Interface *plane = problem->interfaces; plane < problem->interfaces + problem->interface_count; plane++) {
    const double offset =
        BLOCKS.interface_offset * (fabs(formulation->box.low[plane->axis]) + fabs(formulation->box.high[plane->axis]));
    if (plane == problem->interfaces || plane[-1].axis != plane->axis || plane[-1].coordinate != plane->coordinate)
      block = add_plane_pair(formulation, plane->axis, plane->coordinate - offset, plane->coordinate + offset);
    const Expr jump = expr_subtract(problem->graph, plane->below, move_to_second_site(problem, plane->above));
    if (block) g_array_append_val(block->residuals, jump);
  }
}

static void add_periodic_conditions(Formulation *formulation, int axis) {
  ResidualBlock *block = add_plane_pair(formulation, axis, formulation->box.low[axis], formulation->box.high[axis]);
  if (!block) return;
  for (int field = 0; field < formulation->problem->field_count; field++) {
    const int required_order = MAX(0, formulation->problem->fields[field].orders[axis] - 1),
              requested_order = formulation->options->periodic_order;
    add_continuity_residuals(formulation, block, field, axis,
                             requested_order == UNLIMITED ? required_order : requested_order);
  }
}

// Continuity with the previous time window, in place of the initial conditions.
static void add_window_continuity(Formulation *formulation) {
  const int time = formulation->problem->time_axis;
  ResidualBlock *block = add_block(formulation, TERM_INITIAL, ROLE_PENALTY);
  sampling_domain_add_side(&block->region, sampling_domain_get_side(formulation->box, time, 0));
  block->second_site.ansatz = formulation->previous_window;
  for (int field = 0; field < formulation->problem->field_count; field++)
    add_continuity_residuals(formulation, block, field, time, formulation->problem->fields[field].orders[time] - 1);
  remove_last_block_if_empty(formulation);
}

// A field whose time derivative occurs only in a boundary condition needs continuity with the previous window on that
// boundary.
static void add_boundary_window_continuity(Formulation *formulation, const Term *term) {
  const int time = formulation->problem->time_axis;
  g_auto(VariableSet) variables = variable_set_collect(formulation->problem->graph, 1, &term->residual);
  ResidualBlock *block = add_block(formulation, TERM_INITIAL, ROLE_PENALTY);
  block->region.high[time] = block->region.low[time];
  block->second_site.ansatz = formulation->previous_window;
  for (int i = 0; i < variables.count; i++) {
    const Channel channel = variables.channels[i];
    const int order = channel_get_order(channel, time);
    if (order > 0 && order > formulation->problem->fields[channel.field].orders[time])
      add_continuity_residuals(formulation, block, channel.field, time, order - 1);
  }
  if (!is_on_piece(formulation->problem, term)) {
    sampling_domain_set_list(&block->region, (PointList){});
    sampling_domain_add_side(&block->region, sampling_domain_get_side(formulation->box, term->axis, term->side));
  } else if (block->residuals->len > 0 && region_restrict_to_term(&block->region, formulation->problem, term) == 0) {
    g_array_set_size(block->residuals, 0);
  }
  remove_last_block_if_empty(formulation);
}

static void add_point_condition(Formulation *formulation, const double *point, Expr residual) {
  ResidualBlock *block = add_block(formulation, TERM_POINT, ROLE_PENALTY);
  sampling_domain_set_list(&block->region, (PointList){});
  for (int axis = 0; axis < formulation->problem->space_count && !formulation->problem->axes[axis].parameter; axis++)
    block->region.low[axis] = block->region.high[axis] = point[axis];
  g_array_append_val(block->residuals, residual);
}

static Expr build_field_difference(const Problem *problem, int field, Expr guess) {
  const Expr value = expr_channel(problem->graph, (Channel){.field = field});
  return guess == EXPR_NONE ? value : expr_subtract(problem->graph, value, guess);
}

// A field that is determined only up to a constant, such as a pressure, is pinned to its guess or to zero. The pin is
// at the centre of the box or, if that is outside the geometry, at an interior point.
static void pin_floating_fields(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  g_autofree double **centre = rows_create(problem->axis_count, 1);
  for (int axis = 0; axis < problem->axis_count; axis++)
    centre[axis][0] = (formulation->box.low[axis] + formulation->box.high[axis]) / 2;
  if (!problem_contains_point(problem, centre[0]))
    sampling_domain_sample(formulation->box, get_statistics_point_set(formulation->box), 0, 1, centre);
  for (int field = 0; field < problem->field_count; field++)
    if (field_has_constant_nullspace(problem, field))
      add_point_condition(formulation, centre[0], build_field_difference(problem, field, problem->fields[field].guess));
}

static void add_initial_guesses(Formulation *formulation) {
  ResidualBlock *block = add_block(formulation, TERM_EQUATION, ROLE_INITIAL_GUESS);
  for (int field = 0; field < formulation->problem->field_count; field++)
    if (formulation->initial_guesses[field] != EXPR_NONE)
      g_array_append_vals(
          block->residuals,
          &(Expr){build_field_difference(formulation->problem, field, formulation->initial_guesses[field])}, 1);
  remove_last_block_if_empty(formulation);
}

static void add_data_block(Formulation *formulation, int field, DataSubset subset) {
  const Problem *problem = formulation->problem;
  ResidualBlock *block =
      add_block(formulation, TERM_POINT, subset == DATA_SUBSET_VALIDATION ? ROLE_VALIDATION_DATA : ROLE_DATA);
  const Expr misfit = build_field_difference(problem, field, expr_axis(problem->graph, problem->axis_count));
  block->field = field;
  if (problem->unknown_count > 0 && problem_has_equations(problem)) block->data_weight = BLOCKS.initial_data_weight;
  if (region_restrict_to_data(&block->region, problem, field, subset) > 0) g_array_append_val(block->residuals, misfit);
  remove_last_block_if_empty(formulation);
}

bool problem_has_equations(const Problem *problem) {
  return problem->term_count > 0 && problem->terms[0].kind == TERM_EQUATION;
}

// A field without an equation can overfit the noise, which only validation measurements reveal.
static void add_measurements(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  const bool needs_validation = !problem_has_equations(problem) || problem_get_features(problem) & FEATURE_FREE_FIELDS;
  for (int field = 0; field < problem->field_count; field++) {
    add_data_block(formulation, field, needs_validation ? DATA_SUBSET_TRAINING : DATA_SUBSET_ALL);
    if (needs_validation) add_data_block(formulation, field, DATA_SUBSET_VALIDATION);
  }
}

static void add_constraints(Formulation *formulation) {
  ResidualBlock *block = add_block(formulation, TERM_POINT, ROLE_CONSTRAINTS);
  for (int i = 0; i < formulation->problem->constraint_count; i++)
    g_array_append_vals(block->residuals, &(Expr){constraint_get_pointwise_residual(formulation, i)}, 1);
  remove_last_block_if_empty(formulation);
}

static void add_thin_slabs(Formulation *formulation, int axis) {
  const double low = formulation->box.low[axis], high = formulation->box.high[axis];
  g_autoptr(GArray) breakpoints = problem_find_breakpoints(formulation->problem, axis);
  for (guint i = 1, count = 0; i < breakpoints->len && count < BLOCKS.max_slabs_per_axis; i++) {
    const double from = fmax(low, g_array_index(breakpoints, double, i - 1)),
                 to = fmin(high, g_array_index(breakpoints, double, i));
    if (to <= from || to - from > BLOCKS.max_slab_thickness * (high - low)) continue;
    ResidualBlock *block = add_block(formulation, TERM_EQUATION, ROLE_PENALTY);
    add_terms(formulation, block, -1, 0);
    block->region.low[axis] = from, block->region.high[axis] = to;
    block->loss_fraction = (to - from) / (high - low), block->point_fraction = BLOCKS.slab_point_fraction;
    count++;
    if (axis != formulation->problem->time_axis && region_restrict_to_shape(&block->region, formulation->problem) == 0)
      remove_last_block(formulation);
  }
}

// Normalises the loss and point fractions to sum to one for each kind. Each point condition has the weight of the whole
// boundary.
static void normalise_fractions(Formulation *formulation) {
  double loss_totals[TERM_KIND_COUNT] = {0}, point_totals[TERM_KIND_COUNT] = {};
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role != ROLE_INITIAL_GUESS)
      loss_totals[block->kind] += block->loss_fraction, point_totals[block->kind] += block->point_fraction;
  }
  for (guint i = 0; i < formulation->blocks->len; i++) {
    ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->kind == TERM_POINT)
      block->point_fraction = BLOCKS.point_condition_fraction;
    else if (block->role != ROLE_INITIAL_GUESS)
      block->loss_fraction /= loss_totals[block->kind], block->point_fraction /= point_totals[block->kind];
  }
}

void formulation_build_blocks(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  formulation->blocks = g_array_new(FALSE, FALSE, sizeof(ResidualBlock));
  g_array_set_clear_func(formulation->blocks, clear_block);
  if (problem_has_equations(problem))
    add_terms(formulation, add_block(formulation, TERM_EQUATION, ROLE_PENALTY), -1, 0);
  for (int axis = 0; axis < problem->axis_count; axis++) {
    if (problem_has_equations(problem)) add_thin_slabs(formulation, axis);
    if (problem->axes[axis].periodic && formulation->options->is_classic) add_periodic_conditions(formulation, axis);
    for (int end = 0; end < 2; end++) {
      const TermKind time_kind = end ? TERM_TERMINAL : TERM_INITIAL;
      add_side(formulation, axis == problem->time_axis ? time_kind : TERM_BOUNDARY, ROLE_PENALTY, axis, end);
      add_side(formulation, TERM_BOUNDARY, ROLE_BOUNDARY_NETWORK, axis, end);
    }
  }
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    if (term->kind == TERM_POINT) add_point_condition(formulation, term->point, term->residual);
    if (is_on_piece(problem, term)) add_boundary_piece(formulation, term);
    if (term->kind == TERM_BOUNDARY && formulation->previous_window) add_boundary_window_continuity(formulation, term);
  }
  add_interfaces(formulation);
  pin_floating_fields(formulation);
  add_constraints(formulation);
  if (problem->data) add_measurements(formulation);
  if (formulation->previous_window)
    add_window_continuity(formulation);
  else
    add_initial_guesses(formulation);
  normalise_fractions(formulation);
}
