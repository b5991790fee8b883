// The PINN ansatz (trial function) of one time window: each field as an expression in the axes and the network outputs.
//
// These expressions are stored with the weights, so that reading a result does not depend on how they were chosen.
#pragma once

#include "io/hdf5_group.h"
#include "network/network.h"
#include "problem/problem.h"

// The outputs of all networks are numbered consecutively, and field f uses those congruent to f modulo the field count.
// There is one network for all fields or one per field, and twice as many in a coupled ansatz.
typedef struct {
  const Problem *problem;
  double end_time;  // 0 for a steady problem
  Precision precision;
  int input_count;
  Expr *inputs;  // [input_count] functions of the axes; the inputs of every network
  Expr *fields;  // [field_count] functions of the axes, linear in the ansatz_get_output variables
  int network_count;
  Network **networks;
  double *unknowns,
      *unknown_scales;  // [unknown_count] the unknown constants; each is trained as value / scale
} Ansatz;

// Consecutive networks of an ansatz, whose weights form one vector. If the range includes network 0, the scaled unknown
// constants are appended to that vector.
typedef struct {
  int first, count;
} NetworkRange;

// The caller sets the expressions and the networks, which the ansatz then owns.
Ansatz *ansatz_create(const Problem *problem, int input_count, int network_count);
void ansatz_destroy(Ansatz *ansatz);

// Returns the AUXILIARY_NETWORK_OUTPUT variable of `output`, which is counted over all networks.
Expr ansatz_get_output(const Problem *problem, int output);

NetworkRange ansatz_get_all_networks(const Ansatz *ansatz);
int ansatz_count_unknowns(const Ansatz *ansatz, NetworkRange range);
int ansatz_count_weights(const Ansatz *ansatz, NetworkRange range);
void ansatz_get_weights(const Ansatz *ansatz, NetworkRange range, double *weights);
void ansatz_set_weights(const Ansatz *ansatz, NetworkRange range, const double *weights);

// Returns expressions[field_count] in the axes alone, with the current weights as constants. The caller frees the
// array.
Expr *ansatz_inline_weights(const Ansatz *ansatz);

// Appends, for example, "2 networks 2-20-20-1".
void ansatz_describe(const Ansatz *ansatz, GString *text);

PetscErrorCode ansatz_write(const Ansatz *ansatz, Hdf5Group group);
PetscErrorCode ansatz_read(const Problem *problem, Hdf5Group group, Ansatz **ansatz);
