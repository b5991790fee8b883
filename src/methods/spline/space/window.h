// A tensor-product spline on one time window, or on the whole domain of a steady problem, with distributed
// coefficients; and the ghost exchange that gives each rank the coefficients that its quadrature points need.
//
// Coefficient (i, j, ..., field) has its row-major index. A node is a multi-index (i, j, ...). Each of the ranks 0 ..
// owner_count - 1 owns a contiguous range of nodes, in any communicator that begins with those ranks.
#pragma once

#include <petscsf.h>
#include <stdint.h>

#include "bspline/tensor_operator.h"
#include "expr/auxiliary.h"
#include "problem/query.h"

typedef struct {
  int axis_count, field_count;
  Basis bases[SPLINE_MAX_AXES];
  int owner_count;
  double *coefficients;  // this rank's, or nullptr
  GBytes *mapping;       // the memory-mapped file that holds `coefficients`, or nullptr if the window owns them
  double *wavenumbers[SPLINE_MAX_AXES];      // [span] as in WavenumberProfile, or nullptr
  double growth_exponents[SPLINE_MAX_AXES];  // as in WavenumberProfile
  double loss;                               // set together with the wavenumbers
} SplineWindow;

// The caller sets the bases.
SplineWindow *window_create(const Problem *problem, int owner_count);
// Returns a copy without coefficients and wavenumbers.
SplineWindow *window_copy_bases(const SplineWindow *window);
void window_destroy(void *window);
// Returns whether the windows have congruent bases and the same distribution.
bool window_is_congruent(const SplineWindow *a, const SplineWindow *b);
// Releases the resident pages of coefficients that are memory-mapped. They remain readable.
void window_release_pages(const SplineWindow *window);

int64_t window_count_nodes(const SplineWindow *window);
int64_t window_count_coefficients(const SplineWindow *window);
// Returns the index of the first coefficient that `rank` owns, or the total for a rank beyond the owners.
int64_t window_get_first_owned(const SplineWindow *window, int rank);
int64_t window_count_owned(const SplineWindow *window, int rank);
// Sets multi_index[axis] of coefficient `index`, and returns its field.
int window_unravel_index(const SplineWindow *window, int64_t index, int multi_index[]);

// Creates the star forest whose leaf i is coefficient indices[i]. Negative entries of indices[count] have no leaf.
[[nodiscard]] PetscErrorCode window_create_sf(MPI_Comm comm, const SplineWindow *window, size_t count,
                                              const PetscInt *indices, PetscSF *sf);
[[nodiscard]] PetscErrorCode window_gather(PetscSF sf, const double *owned, double *leaves);
[[nodiscard]] PetscErrorCode window_reduce(PetscSF sf, const double *leaves, double *owned, MPI_Op operation);

// The box of coefficients that one rank needs for its subdomain. A ghosted array has the layout [field][box].
typedef struct {
  SplineWindow *window;                             // the bases only
  const EndConstraint (*ends)[SPLINE_MAX_AXES][2];  // [field][axis][side], or nullptr without recombination
  CoefficientBox box;
  PetscSF sf;
} Halo;

// Collective. bounds[axis] is the closed interval of this rank's subdomain. The box extends wrap_columns[axis] columns
// beyond the last function, unless `wrap_columns` is nullptr.
[[nodiscard]] PetscErrorCode halo_create(MPI_Comm comm, const SplineWindow *window, const GridPatch *patch,
                                         const double bounds[][2], const int wrap_columns[], Halo *halo);
[[nodiscard]] PetscErrorCode halo_destroy(Halo *halo);
static inline size_t halo_get_length(const Halo *halo) { return halo->box.length * halo->window->field_count; }
// Returns a zeroed ghosted array, which the caller frees with g_aligned_free.
double *halo_allocate_array(const Halo *halo);
// Returns the coefficient index of each entry of a ghosted array, with -1 in the padding. The caller frees it.
PetscInt *halo_create_indices(const Halo *halo);

typedef struct {
  const Halo *halo;
  double *array;
} GhostedArray;

// The splines that one expression can read: the current iterate, the direction of a Gauss-Newton product, and another
// window.
typedef enum { FIELD_ROLE_STATE, FIELD_ROLE_DIRECTION, FIELD_ROLE_OTHER, FIELD_ROLE_COUNT } FieldRole;

// Returns the variable that reads `channel` of the spline in `role`.
Expr channel_get_role_variable(Graph *graph, Channel channel, FieldRole role);

Tabulation *halo_get_tabulation(const Halo *halo, const GridPatch *patch, int axis);
BasisDerivative halo_get_derivative(const Halo *halo, Channel channel, int axis);
// Returns the input that defines `node` as `channel` of `source`.
TensorOperand halo_create_input(GhostedArray source, const GridPatch *patch, Channel channel, Expr node);
// Returns the output that adds to `target` the integrals of `node` against `channel` of the basis functions.
TensorOperand halo_create_output(GhostedArray target, const GridPatch *patch, Channel channel, Expr node);
// Creates an operator whose inputs are the roles and auxiliary fields that `outputs` and integrands[integrand_count]
// use, and `extra_inputs`, whose nodes are of the kind AUXILIARY_TEMPORARY. Both arrays hold TensorOperand, and may be
// nullptr.
TensorOperator *halo_create_operator(Graph *graph, const GridPatch *patch, const GhostedArray sources[FIELD_ROLE_COUNT],
                                     const GArray *extra_inputs, const GArray *outputs, int integrand_count,
                                     const Expr *integrands);

// A read-only ghosted copy of the coefficients of a solved window. `input` points to `halo`, so a view cannot be moved.
typedef struct {
  Halo halo;
  GhostedArray input;
} WindowView;

// Collective. `patch` and `bounds` are as in halo_create.
[[nodiscard]] PetscErrorCode window_view_create(MPI_Comm comm, const SplineWindow *window, const GridPatch *patch,
                                                const double bounds[][2], WindowView *view);
[[nodiscard]] PetscErrorCode window_view_destroy(WindowView *view);
