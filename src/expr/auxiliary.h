// The allocator of auxiliary variables: leaves of an expression graph that are not fields or coordinates of the
// problem.
//
// Each kind owns one range of ids, disjoint from the other kinds and from the ids of the problem. An id depends only on
// the kind and the index, so it is the same in every graph and on every rank. Ids are never written to files.
#pragma once

#include "expr/expr.h"

typedef enum {
  // Fields, whose channels have derivatives along the axes.
  AUXILIARY_FIELD_COPY,       // by field: the same field of a second solution, or at a second point
  AUXILIARY_FIELD_DIRECTION,  // by field: the direction of a Jacobian-vector product
  AUXILIARY_REFERENCE_FIELD,  // by field: a reference solution
  AUXILIARY_GROUP_INDICATOR,  // by group: 1 in the cells of a mesh group, as a model evaluates it
  AUXILIARY_POINT_DATA,       // values that a method supplies at each quadrature point
  AUXILIARY_NETWORK_OUTPUT,   // the outputs of neural networks
  AUXILIARY_NETWORK_JET,      // the entries of their jets
  AUXILIARY_TEMPORARY,        // the inputs of one compiled program
  // Coordinates, which count as independent of the fields.
  AUXILIARY_ELEMENT_DATA,  // the geometry and time step of an element integral
  AUXILIARY_IMAGINARY_UNIT,
  AUXILIARY_KIND_COUNT,
} AuxiliaryKind;

// The number of ids of each kind. The problem's own ids are below this.
constexpr int AUXILIARY_RANGE_SIZE = 1 << 27;
static_assert(AUXILIARY_KIND_COUNT < G_MAXINT / AUXILIARY_RANGE_SIZE, "every id must fit in an int");

// Returns the value of Channel.field, or the axis, for variable `index` of `kind`. Consecutive indices have consecutive
// ids.
static inline int auxiliary_get_id(AuxiliaryKind kind, int index) {
  g_assert(index >= 0 && index < AUXILIARY_RANGE_SIZE);
  return ((int)kind + 1) * AUXILIARY_RANGE_SIZE + index;
}

// The inverse of auxiliary_get_id. Returns -1 if `id` is not of this `kind`.
static inline int auxiliary_get_index(AuxiliaryKind kind, int id) {
  return id / AUXILIARY_RANGE_SIZE == (int)kind + 1 ? id % AUXILIARY_RANGE_SIZE : -1;
}

// Returns the problem's field that `id` denotes: itself, or a variable of a kind that is indexed by field.
static inline int auxiliary_get_source_field(int id) { return id % AUXILIARY_RANGE_SIZE; }

static inline Expr expr_auxiliary_field(Graph *graph, AuxiliaryKind kind, int index) {
  return expr_channel(graph, (Channel){.field = auxiliary_get_id(kind, index)});
}

static inline Expr expr_auxiliary_coordinate(Graph *graph, AuxiliaryKind kind, int index) {
  return expr_axis(graph, auxiliary_get_id(kind, index));
}
