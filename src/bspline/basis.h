// The univariate B-spline basis, on a clamped (open) or a periodic knot vector, and the basis recombination that
// imposes boundary conditions strongly.
#pragma once

constexpr int SPLINE_MAX_AXES = 4;
constexpr int SPLINE_MAX_DEGREE = 15;
constexpr int SPLINE_MAX_END_CONDITIONS = 4;  // imposed strongly at one endpoint

// Functions s .. s + degree are nonzero on knot span s. On a periodic axis, function indices are modulo `size`.
typedef struct {
  int degree;
  bool periodic;
  int span_count;  // including the empty spans between repeated knots
  int size;        // the number of basis functions
  double *knots;   // [span_count + 2 degree + 1]
} Basis;

// breaks[span_count + 1] are the knots from the lower endpoint to the upper. Interior knots may repeat.
Basis basis_create(int degree, bool periodic, int span_count, const double *breaks);
Basis basis_copy(const Basis *basis);
void basis_destroy(Basis *basis);

// Returns the span_count + 1 knots from endpoint to endpoint.
static inline double *basis_get_breaks(const Basis *basis) { return basis->knots + basis->degree; }
// `side` is 0 for the lower endpoint and 1 for the upper.
static inline double basis_get_endpoint(const Basis *basis, int side) {
  return basis_get_breaks(basis)[side ? basis->span_count : 0];
}
static inline double basis_get_length(const Basis *basis) {
  return basis_get_endpoint(basis, 1) - basis_get_endpoint(basis, 0);
}
// Returns the number of nonempty knot spans.
int basis_count_cells(const Basis *basis);
// Returns whether `b` is a translate of `a`, to rounding.
bool basis_is_congruent(const Basis *a, const Basis *b);

// Returns the knot span that contains `x`, after clamping `x` to the endpoints.
int basis_find_span(const Basis *basis, double x);
// Sets values[degree + 1] to derivative `order` of the functions that are nonzero on `span`, at the clamped `x`.
void basis_evaluate(const Basis *basis, int span, double x, int order, double values[]);

// A basis recombination that turns k linear boundary conditions L_i u = g_i at one endpoint into k fixed coefficients.
// With functions numbered from that endpoint, b_j becomes b_j - sum_i recombination[i][j] b_i for k <= j <
// function_count, which every L_i annihilates. Coefficient j < k is then sum_i dual[j][i] g_i. A zero-initialised
// EndConstraint is the identity.
typedef struct {
  int fixed_count;     // k
  int function_count;  // the functions on which some L_i is nonzero
  double recombination[SPLINE_MAX_END_CONDITIONS][SPLINE_MAX_DEGREE + 1];
  double dual[SPLINE_MAX_END_CONDITIONS][SPLINE_MAX_END_CONDITIONS];
} EndConstraint;

// L_i u = sum_r factors[i][r] (d/dx)^r u for i < count. Returns false, and leaves `end` unchanged, if the conditions do
// not determine the first `count` coefficients.
[[nodiscard]] bool end_constraint_create(const Basis *basis, int side, int count,
                                         const double (*factors)[SPLINE_MAX_DEGREE + 1], EndConstraint *end);
// Returns whether the recombined basis differs from the B-splines.
static inline bool end_constraints_need_recombination(const EndConstraint ends[2]) {
  return ends[0].function_count > ends[0].fixed_count || ends[1].function_count > ends[1].fixed_count;
}
// Converts values[degree + 1] of the B-splines on `span` into those of the recombined basis.
void end_constraints_recombine_values(const EndConstraint ends[2], const Basis *basis, int span, double values[]);
// Converts coefficients[size] in the recombined basis into B-spline coefficients.
void end_constraints_expand_coefficients(const EndConstraint ends[2], const Basis *basis, double coefficients[]);
