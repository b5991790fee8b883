// The result of a method: a Model, which evaluates the fields and their derivatives, and the statistics of the solve.
#pragma once

#include <petscsys.h>

#include "control/policy_evaluation.h"
#include "io/hdf5_group.h"

// A tensor-product grid over all axes of the problem. Coordinates ascend, and the last axis varies fastest.
typedef struct {
  const int *counts;                 // [axis_count]
  const double *const *coordinates;  // [axis_count][count]
} Grid;

// This rank's points of a quadrature rule over space and time.
typedef struct {
  size_t count;
  double *points, *weights;  // [count][axis_count], [count]
} WeightedPoints;

static inline void weighted_points_clear(WeightedPoints *rule) {
  g_free(rule->points);
  g_free(rule->weights);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WeightedPoints, weighted_points_clear)

// This rank's cells of the unstructured mesh on which the output is sampled.
typedef struct {
  int corner_count;
  GArray *vertices;      // of double, [vertex][space_count]
  GArray *connectivity;  // of int, [cell][corner_count] vertex indices in VTK's order
} VisualisationMesh;

// Every operation is collective. Points lie in the closed domain.
//
// AUXILIARY_GROUP_INDICATOR g is the indicator function of the cells in the problem's mesh_groups[g]. Only a method
// with FEATURE_MATERIALS is asked for that channel, and evaluates it in the same cell as the other fields.
typedef struct {
  // All ranks pass the same points[count][axis_count], and all get values[channel_count][count].
  PetscErrorCode (*evaluate_points)(void *data, int count, const double *points, int channel_count,
                                    const Channel *channels, double *values);
  // Each rank passes a local grid, which may be empty, and gets values[channel_count][grid point]. Compact grids of
  // 1e4 to 1e6 points are fastest. Null if the model cannot exploit the tensor-product structure.
  PetscErrorCode (*evaluate_grid)(void *data, Grid grid, int channel_count, const Channel *channels, double *values);
  // The number of sample points along `axis` that resolve the model.
  int (*get_resolution)(const void *data, int axis);
  PetscErrorCode (*write)(void *data, Hdf5Group group);
  void (*destroy)(void *data);
  // Null unless this is a value function that is replicated on every rank and defined on all of space. Evaluating the
  // policy is not collective.
  Policy (*get_policy)(void *data);
  // Both are null unless the model has a mesh, outside which its values are NaN. The counts are approximate totals
  // over all ranks.
  PetscErrorCode (*create_visualisation_mesh)(void *data, double vertex_count, VisualisationMesh *mesh);
  WeightedPoints (*create_quadrature)(void *data, double min_point_count);
} ModelOperations;

typedef struct {
  const ModelOperations *operations;
  void *data;
} Model;

// The convergence history: the loss by term at each iteration. Only rank 0's is used.
typedef struct {
  int column_count;
  const char *const *columns;  // [column_count] static names, such as "window", "equation" and "boundary"
  GArray *rows;                // of double, [iteration][column_count]
} LossHistory;

// The estimate of an -unknown.
typedef struct {
  double value;
  double standard_error;  // NaN if no -data depends on it
  bool undetermined;      // not identifiable: other values fit equally well, so the result is unfinished
} IdentifiedConstant;

// The same on every rank, except for the history. A statistic that a method does not compute is NaN.
typedef struct {
  Model model;
  bool converged;
  char reason[512];       // the stopping reason, for the user, if it has not converged
  char description[256];  // of the model, such as "degree 7 x 5, 48 x 8 cells, 8 windows"
  int64_t unknowns;       // degrees of freedom
  int64_t iterations;
  double loss, error_estimate, ms_per_gradient, ms_per_step;
  LossHistory history;
  bool interrupted;                // by the deadline or a signal, so the checkpoint is kept for -restart
  char caveat[256];                // a qualification of error_estimate, or empty
  const char *device;              // static; null for "cpu"
  IdentifiedConstant *identified;  // [unknown_count] from g_malloc; the caller frees it
} Solution;
