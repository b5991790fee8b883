// The PINN formulation of one time window, which is fixed before training. Each field is base + scale · factor ·
// network, which imposes some conditions exactly (hard constraints). The equations and the remaining conditions are
// grouped into residual blocks, whose weighted mean squares make up the loss.
#pragma once

#include "methods/pinn/loss/residual_compiler.h"
#include "methods/pinn/options.h"

// How a term or a block enters training. Terms have only the first three roles.
typedef enum {
  ROLE_PENALTY,           // a soft constraint in the loss
  ROLE_BOUNDARY_NETWORK,  // a Dirichlet condition, on which network A of a coupled ansatz is trained
  ROLE_HARD_CONSTRAINT,   // satisfied by the ansatz, or replaced by continuity with the previous window
  ROLE_INITIAL_GUESS,     // the distance to the initial guesses, for pretraining
  ROLE_DATA,              // the training measurements of one field
  ROLE_VALIDATION_DATA,   // the held-out measurements of one field
  ROLE_CONSTRAINTS,       // -constraint statements, with integrand · volume in place of each integral, for scaling
} ResidualRole;

// Residuals that are evaluated at the same collocation points.
typedef struct {
  TermKind kind;
  ResidualRole role;
  SamplingDomain region;
  EvaluationSite second_site;
  GArray *residuals;        // of Expr
  GArray *residual_scales;  // of double: factors that nondimensionalise the residuals
  double loss_fraction;     // weight in the loss, among the blocks of its kind
  double point_fraction;    // of the collocation points, among the blocks of its kind
  int field;                // the measured field, in a block of measurements
  double data_weight;       // additional factor on the residuals; adapted during training for measurements
} ResidualBlock;

typedef struct {
  const Problem *problem;
  const PinnOptions *options;
  SamplingDomain box;
  double volume;                  // of the spatial domain
  const Ansatz *previous_window;  // or null
  ResidualRole *roles;            // [term_count]
  Expr *bases, *factors;          // [field_count] functions of the axes
  Expr *initial_guesses;          // [field_count] targets of pretraining, or EXPR_NONE
  Expr *unit_coordinates;         // [axis_count] maps of each axis to [0, 1], linear within each material
  double *unknown_scales;         // [unknown_count] expected magnitude of a change in each constant
  double *field_scales;           // [field_count] expected magnitude of field − base
  GArray *features;               // of Expr: additional network inputs
  GArray *blocks;                 // of ResidualBlock
} Formulation;

// Relative errors are taken with respect to at least this fraction of the field's scale.
constexpr double MIN_RELATIVE_FIELD_NORM = 1e-3;

static inline ResidualBlock *formulation_get_block(const Formulation *formulation, int index) {
  return &g_array_index(formulation->blocks, ResidualBlock, index);
}

// `start_time` and `end_time` are ignored in a steady problem.
Formulation *formulation_create(const Problem *problem, const PinnOptions *options, double start_time, double end_time,
                                const Ansatz *previous_window);
void formulation_destroy(Formulation *formulation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Formulation, formulation_destroy)

// Returns the initial shape of each network.
NetworkShape formulation_get_network_shape(const Formulation *formulation);
// Creates the ansatz with newly initialised networks. `window` selects the random stream of the weights.
Ansatz *formulation_create_ansatz(const Formulation *formulation, int window);
// Replaces the networks by wider ones that compute the same functions.
void formulation_widen_networks(const Formulation *formulation, Ansatz *ansatz, NetworkShape shape);

// Returns whether the initial data may have a kink or a jump, in the box or across periodic sides.
bool problem_has_nonsmooth_initial_data(const Problem *problem);
// Returns false for a pure regression problem, which has only measurements.
bool problem_has_equations(const Problem *problem);
// Returns whether no operation in `e` can produce a kink or a jump. Pointwise residuals do not detect those, so an
// ansatz must not contain any.
bool expr_is_smooth(const Graph *graph, Expr e);
