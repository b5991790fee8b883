// The ansatz for a value function, Φ = B + m(t) N(x): a known base B plus a network N of features x. With τ = T − t:
//
//   BASE_QUADRATIC  B = ½|A y|² + b·y, m = 1 and x = y = (z, t), as in Li (2024). A and b are trained, and optional.
//   BASE_CONSTANT   B and m are constants.
//   BASE_TERMINAL   B = w(τ) G + a function of time, with w(0) = 1 and m(0) = 0, so that Φ(T) = G exactly.
//   BASE_DDP        B = Q + w(τ) (G − Q(T)), with the same property. Q = V + p·δ + ½ δᵀPδ is the expansion of Φ in
//                   δ = z − z̄(t) about the optimal deterministic trajectory z̄, from differential dynamic programming.
//
// Time enters through coefficients that are the same for all paths. The array of time inputs holds t, the coefficients,
// and then their time derivatives.
#pragma once

#include "control/closed_loop.h"
#include "control/hermite_curve.h"

// Result files store these values, so their order is fixed.
typedef enum { BASE_QUADRATIC, BASE_CONSTANT, BASE_TERMINAL, BASE_DDP, BASE_COUNT } ValueBase;

typedef struct {
  HermiteCurve trajectory;      // z̄ and the accumulated running cost
  HermiteCurve expansion;       // V, p and P
  HermiteCurve feature_scales;  // 1/s for the standard deviation s of each state; then the mixing matrix, if any
} DdpSolution;

typedef struct {
  ValueBase base;
  int rank;                    // BASE_QUADRATIC: the row count of A, or 0 for no quadratic part
  double layer_thickness;      // h: duration of the boundary layer before T, in which Φ departs from G
  double constant_value;       // typical value of G at the final states
  double output_scale;         // expected magnitude of Φ − B
  GArray *feature_statistics;  // of double, [raw feature][2]: mean and standard deviation; may be empty
  DdpSolution ddp;
} ValueAnsatz;

// Up to this many states, BASE_DDP has additional features: a dense mixing matrix times δ. With more, it has only the
// scaled δ, which keeps the directions of the Hessian trace sparse.
constexpr int DDP_MAX_MIXED_STATES = 24;

ValueAnsatz value_ansatz_create(const Problem *problem, ValueBase base);
void value_ansatz_clear(ValueAnsatz *ansatz);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ValueAnsatz, value_ansatz_clear)

// Returns the unstandardised features, as an array of Expr: the states; the terminal cost, unless `base` is
// BASE_CONSTANT; and the multivariate polynomials that the costs pass to other functions, such as |z|² in log(1 +
// |z|²).
GArray *value_ansatz_find_raw_features(const Problem *problem, ValueBase base);

int value_ansatz_count_coefficients(const Problem *problem, const ValueAnsatz *ansatz);
int value_ansatz_count_parameters(const Problem *problem, const ValueAnsatz *ansatz);
// Computes time_inputs[1 + 2 coefficient count]. The derivatives are left unchanged unless `with_derivatives` is set.
void value_ansatz_compute_time_inputs(const Problem *problem, const ValueAnsatz *ansatz, double time,
                                      bool with_derivatives, double *time_inputs);

typedef struct {
  Expr base, amplitude;  // B and m
  GArray *features;      // of Expr
} ValueAnsatzTerms;

// Builds B, m and x. `parameters` are the rows of A and then b. The caller owns the features.
ValueAnsatzTerms value_ansatz_build_terms(const Problem *problem, const ValueAnsatz *ansatz, const Expr *coefficients,
                                          const Expr *parameters);

// Computes times[step_count + 1], a grid that is graded towards the boundary layer at T. `shift`, in [−½, ½], moves the
// interior times by that fraction of a step.
void value_ansatz_compute_time_grid(const Problem *problem, const ValueAnsatz *ansatz, int step_count, double shift,
                                    double *times);
