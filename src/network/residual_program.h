// Residuals that depend on the jets of networks at one point, compiled for any back end:
//
//   coordinates → data program → input jets → networks → output jets → residual program → residuals and their partials
//                              ↘ subexpressions that do not depend on the weights ↗
//
// The leaves are the output jets, [use][output][channel], followed by the unknown constants.
#pragma once

#include "expr/program.h"
#include "network/network.h"

// One evaluation of a network, with one jet.
typedef struct {
  const Network *network;
  Jet *jet;
  InputSpan *spans;   // [channel]
  int weight_offset;  // among the trained weights, or -1 if the network is frozen
  int first_input;    // among the data
  int first_leaf, leaf_count;
} NetworkUse;

typedef struct {
  int coordinate_count, data_count, residual_count, leaf_count;
  int first_argument;  // the first of the data after the input jets
  int first_unknown;   // among the leaves
  // The trained weights are those of the networks, followed by all unknown constants or by none.
  int trained_weight_count, trained_unknown_count;
  const double *unknowns;  // their present values
  GArray *uses;            // of NetworkUse
  Program *data;           // of the coordinates
  // Both take the data from `first_argument` on, and then the leaves. `linearisation` gives the residuals and then
  // their nonzero partial derivatives with respect to trained leaves.
  Program *residuals, *linearisation;
  int result_count;      // of `linearisation`
  int *partial_indices;  // [residual][leaf] among those results, or -1 for zero
} ResidualProgram;

void residual_program_destroy(ResidualProgram *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ResidualProgram, residual_program_destroy)

static inline NetworkUse *residual_program_get_use(const ResidualProgram *program, int index) {
  return &g_array_index(program->uses, NetworkUse, index);
}

// Returns whether use `index` is of a trained network that no earlier use evaluates.
bool residual_program_is_first_use(const ResidualProgram *program, int index);
// Returns whether every trained network has a use.
bool residual_program_uses_all_networks(const ResidualProgram *program);
