// A PDE problem as every method sees it: axes, fields, and residual terms that should vanish.
#pragma once

#include "base/error.h"
#include "expr/expr.h"
#include "geometry/geometry.h"

typedef struct {
  char *name;  // as in a CSV header: z[7] is z7
  double low, high;
  bool periodic;
  bool parameter;  // a -parameter: one of the last space axes, without derivatives or boundary conditions
} Axis;

typedef struct {
  char *name;
  Expr exact;   // function of the axes, or EXPR_NONE; used only for error norms
  Expr guess;   // likewise; also set by an -initial value of a field that has no time derivative
  int *orders;  // [axis_count] highest order of derivative along each axis in the equations
  bool free;    // it has no equation of its own, and is inferred from the -data
} Field;

// A -let whose value is a scalar constant.
typedef struct {
  char *name;
  double value;
} Constant;

typedef enum { TERM_EQUATION, TERM_BOUNDARY, TERM_INITIAL, TERM_TERMINAL, TERM_POINT, TERM_KIND_COUNT } TermKind;

// One scalar residual and the set on which it must vanish. A statement that selects several sides of the box gives one
// term for each.
//
// A boundary term on a -mesh, or on the cut boundary of a -region, has no side: its `axis` is -1, its `where` is never
// EXPR_NONE and may use problem_get_group_indicator, and its residual may use problem_get_normal. On a side that a
// -region truncates, `where` includes the region. Every other term applies only inside the geometry.
typedef struct {
  TermKind kind;
  Expr residual;    // left minus right side, in coordinates and channels, with all derivatives expanded
  Expr unexpanded;  // the same with deferred derivatives, from which fluxes can be recovered
  int axis;         // boundary, initial, terminal: the axis normal to the side; otherwise -1
  int side;         // 0 at the low end of that axis, 1 at the high end
  Expr where;       // indicator function of the selected part of the side; EXPR_NONE for all of it
  double *point;    // point: [space_count] its coordinates; otherwise nullptr
  char *origin;     // for messages: `heat.petsc:7:12: -boundary "all: u = 0"`
} Term;

static inline bool term_has_no_side(const Term *term) { return term->kind == TERM_BOUNDARY && term->axis < 0; }

// An -unknown constant.
typedef struct {
  char *name;
  Expr leaf;  // expr_unknown(graph, its index)
  double guess;
} Unknown;

// The rows of all -data files. The points lie in the box, but not necessarily in the geometry.
typedef struct {
  int count;
  double *points;  // [count][axis_count]
  double *values;  // [count][field_count], NaN for a missing value
} Measurements;

typedef enum { REDUCTION_INTEGRAL, REDUCTION_MAXIMUM, REDUCTION_MINIMUM } ReductionKind;

// A scalar functional, at each time: the integral, maximum or minimum of the `residual` of its terms over their sets.
typedef struct {
  ReductionKind kind;
  Expr leaf;  // represents its value: expr_unknown(graph, unknown_count + its index in Problem.reductions)
  int term_count;
  Term *terms;  // one TERM_EQUATION, or a TERM_BOUNDARY per boundary patch; they may use earlier reductions
} Reduction;

// A -constraint. Its reductions are integrals over the domain, and are not nested.
typedef struct {
  Expr residual;  // function of the leaves of unknowns and reductions, and possibly of time
  char *origin;
} Constraint;

// A -report.
typedef struct {
  char *name;
  int rank, rows, columns;  // a scalar is 1 by 1, and a vector has one column
  Expr *components;         // [rows][columns] of axes, channels, and the leaves of unknowns and reductions
  bool is_number;           // a scalar that uses no field and no space axis outside its reductions
} Report;

// One transmission condition on a plane where a coefficient jumps. Every field is continuous there but its normal
// derivative is not, so there is one for each field: below = above, each with the one-sided derivatives of its own
// side.
typedef struct {
  int axis;
  double coordinate;
  int term;           // index of the equation that it comes from
  Expr below, above;  // one-sided limits of the flux along `axis`
} Interface;

// A -table.
typedef struct {
  char *name;
  char *range;              // for messages: "T = 250..1000"
  Reduction extrapolation;  // how far terms and reports read beyond the range, relative to its length; 0 if not
} ProblemTable;

// A stochastic optimal control problem: minimise E[G(z(T)) + ∫ L dt] subject to dz = f dt + σ dW. The states z are the
// space axes, which are unbounded if there is no -domain. Paths may leave the range of a periodic state, since all
// expressions here are periodic in it. The only field is the value function Φ, and control j is the channel of field 1
// + j.
typedef struct {
  int count;           // of controls
  char **names;        // [count]
  Expr *controls;      // [count] their channels
  double *low, *high;  // [count] their bounds, or infinities
  Expr *states;        // [space_count + 1] the axes, with time last
  Expr *gradient;      // [space_count] the channels of ∇Φ
  Expr *drift;         // [space_count] f, of the axes and the controls
  Expr running_cost;   // L, likewise
  Expr terminal_cost;  // G, of the states
  int noise_count;     // independent Wiener processes; 0 in a deterministic problem
  bool diagonal;       // whether `noise` is [space_count] the diagonal of σ, or [space_count][noise_count] all of it
  Expr *noise;         // of the axes
  Expr *feedback;      // [count] the controls that minimise f·∇Φ + L within their bounds, of the axes and ∇Φ
  Expr hamiltonian;    // that minimum, so that Φ_t + ½ tr(σσᵀ∇²Φ) + hamiltonian = 0
  double *start, *start_variance;  // [space_count]
  bool uniform_start;              // the initial distribution is uniform with that mean and variance, not Gaussian
  bool has_domain;                 // every state has a finite range
  int first_no_flux_term;          // index of the first default no-flux boundary term; these come last
} Control;

// With more states than this, or without a -domain, the HJB equation is not formed and the problem has no terms.
constexpr int CONTROL_MAX_EQUATION_STATES = 3;

typedef struct {
  Graph *graph;
  int space_count, axis_count;  // the time axis, if any, is the last
  int time_axis;                // or -1
  Axis *axes;
  int field_count;
  Field *fields;
  int constant_count;
  Constant *constants;
  int term_count;
  Term *terms;       // equations first, then conditions in the order of their statements
  Control *control;  // nullptr unless the terms are the Hamilton-Jacobi-Bellman equation of a control problem

  GStrv mesh_groups;    // names of the physical groups that the statements use; nullptr without a -mesh
  Expr free_boundary;   // indicator function of the `free` part of the boundary that has no side
  bool has_materials;   // some of those groups contain cells, as in inside(copper)
  GStrv region_groups;  // names of the cut boundaries; nullptr without a -region
  Expr region;          // indicator function of the -region, in the space coordinates
  Geometry *geometry;   // of the -region, or of the -mesh once its reader has set it; owned by the problem
  bool cylindrical;     // the first axis is a radius; operators and integrands include the metric terms

  int unknown_count, constraint_count, reduction_count, report_count, interface_count, table_count;
  Unknown *unknowns;
  Measurements *data;  // nullptr unless there is -data
  Constraint *constraints;
  Reduction *reductions;  // the first constraint_reduction_count belong to the constraints
  int constraint_reduction_count;
  Report *reports;
  Interface *interfaces;  // by axis, then by coordinate
  ProblemTable *tables;
} Problem;

// Features beyond equations and conditions on a box. A method must reject those that it does not support.
typedef enum {
  FEATURE_REGION = 1 << 0,
  FEATURE_MESH = 1 << 1,
  FEATURE_MATERIALS = 1 << 2,
  FEATURE_INTERFACES = 1 << 3,
  FEATURE_UNKNOWNS = 1 << 4,
  FEATURE_DATA = 1 << 5,  // the equations and conditions may then be incomplete or absent
  FEATURE_FREE_FIELDS = 1 << 6,
  FEATURE_CONSTRAINTS = 1 << 7,
  FEATURE_CONSTRAINTS_IN_TIME = 1 << 8,  // constraints that hold at every time
  FEATURE_PARAMETERS = 1 << 9,
  FEATURE_UNIFORM_START = 1 << 10,
  FEATURE_PERIODIC_STATES = 1 << 11,
} Feature;

// Returns the number of space axes that are not parameters.
int problem_get_dimension(const Problem *problem);

unsigned problem_get_features(const Problem *problem);
// Names the lowest bit of the nonzero mask `features`, to complete "the method cannot solve a problem with ...".
const char *feature_get_name(unsigned features);

constexpr int MESH_MAX_AXES = GEOMETRY_MAX_AXES;

// The inputs of a pointwise expression are numbered consecutively, as axes: the coordinates, the components of the
// outward normal of a boundary that has no side, and the indicator (1 or 0) of each of mesh_groups or region_groups.
static inline Expr problem_get_normal(const Problem *problem, int axis) {
  return expr_axis(problem->graph, problem->axis_count + axis);
}
static inline Expr problem_get_group_indicator(const Problem *problem, int group) {
  return expr_axis(problem->graph, problem->axis_count + MESH_MAX_AXES + group);
}

// Returns mesh_groups, or else region_groups; nullptr on a plain box.
static inline GStrv problem_get_group_names(const Problem *problem) {
  return problem->mesh_groups ? problem->mesh_groups : problem->region_groups;
}
int problem_get_group_count(const Problem *problem);

// σ[state][source] of a control problem.
Expr problem_get_noise(const Problem *problem, int state, int source);
// (σσᵀ)[i][j].
Expr problem_get_covariance(const Problem *problem, int i, int j);

// Returns the two ends of `axis` and, between them, the breakpoints of the terms and the knots of their tables (in
// space, only of short tables), as an ascending array of double that the caller frees.
GArray *problem_find_breakpoints(const Problem *problem, int axis);

// Fails if an axis has so many piecewise operations that problem_find_breakpoints would take too long.
[[nodiscard]] bool problem_check_piecewise_count(const Problem *problem, Error *error);

void problem_destroy(Problem *problem);
