// Adding scalar equations and conditions to the builder, with detection of duplicate and contradictory conditions.
#pragma once

#include "language/builder/builder.h"

// Expands and checks `term`, of which `residual` and `origin` are not yet set, and appends it unless it is a duplicate.
[[nodiscard]] bool builder_add_term(ProblemBuilder *builder, Term term, Location location);
// Fills Field.orders from the pending terms, which must be exactly the equations.
void builder_record_field_orders(ProblemBuilder *builder);
// Returns [field_count] the order of each field in time, which a boundary condition may raise from 0. The caller frees
// it.
int *builder_compute_time_orders(const ProblemBuilder *builder);

Channel pending_term_get_channel(const ProblemBuilder *builder, const PendingTerm *pending, int index);
// Returns the partial derivative of the residual with respect to its channel `index`.
Expr pending_term_get_coefficient(const ProblemBuilder *builder, const PendingTerm *pending, int index);
// If the residual is linear in its only channel and has no unknown constant, returns the value that it prescribes for
// that channel; otherwise EXPR_NONE.
Expr pending_term_get_prescribed_value(const ProblemBuilder *builder, const PendingTerm *pending);
// Substitutes into `e` the coordinates of the point or the side where `term` applies.
Expr term_substitute_position(const Problem *problem, const Term *term, Expr e);
