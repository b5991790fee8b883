// The back end interface of collocation: residuals on batches of points, their sum of squares, its gradient, and their
// Jacobian. network/cpu and cuda implement it. It is local to one rank.
//
// A batch consists of groups, each with one ResidualProgram and its own points. The last coordinate of a point is its
// quadrature weight.
#pragma once

#include "network/residual_program.h"
#include "network/sampled_box.h"

typedef struct {
  const ResidualProgram *program;
  // Stores points `first` … `first + count − 1` of a set as coordinates[axis][point], without their weights.
  void (*sample)(const void *domain, PointSet set, int first, int count, double *const *coordinates);
  const void *domain;
  SampledBox box;      // the same sampling as data; it has no axes if the domain is not a box
  int expected_count;  // of points, for which the back end may tune itself; 0 if unknown
} ResidualGroup;

// The programs, domains and networks must outlive the batch. The array of groups and their boxes need not.
typedef struct {
  int group_count, network_count;
  const ResidualGroup *groups;
  Network *const *networks;  // the trained ones, in the order of their weights
  int weight_count;          // of those and of the trained unknown constants
} ResidualBatchSpec;

// Points `first` … `first + count − 1` of a set, all with the same weight.
typedef struct {
  PointSet set;
  int first, count;
  double weight;
} PointRange;

// In place of the index of a residual: the objective is the sum of the squares of all residuals.
constexpr int SUM_OF_SQUARES = -1;
constexpr int MAX_QUEUED_STEPS = 64;

typedef struct ResidualBatch ResidualBatch;

typedef struct {
  void (*destroy)(ResidualBatch *batch);
  // `is_reused` says that the points will be evaluated many times, so that the back end may cache their data.
  void (*sample_points)(ResidualBatch *batch, int group, PointRange range, bool is_reused);
  // Copies coordinates[axis][point], weights included.
  void (*set_points)(ResidualBatch *batch, int group, int count, double *const *coordinates);

  // Stores objectives[group], which is SUM_OF_SQUARES or the plain sum of residual `summed_residual`, and the gradient
  // of their total unless `gradient` is nullptr.
  void (*evaluate)(ResidualBatch *batch, int summed_residual, double *objectives, double *gradient);
  // Stores the sum of the squared residuals at each point of a group.
  void (*compute_point_losses)(ResidualBatch *batch, int group, double *losses);

  // The rows are the residuals at all points, group by group, in an order that the back end chooses. Both arrays are in
  // the back end's memory, start at `first_row`, and may be nullptr. The CPU stores jacobian[weight * stride + row],
  // and a GPU jacobian[row * stride + weight].
  void (*compute_rows)(ResidualBatch *batch, int first_row, int row_count, double *residuals, size_t stride,
                       double *jacobian);
  // Stores one row that the host has computed as row `row` of such arrays.
  void (*store_row)(ResidualBatch *batch, double residual, const double *derivatives, int row, double *residuals,
                    size_t stride, double *jacobian);

  // One optimiser step of the networks along `gradient`.
  void (*apply_gradient)(ResidualBatch *batch, Descent descent, double rate, const double *gradient);
  // These two are nullptr unless the back end runs asynchronously. The first queues a step along the gradient on the
  // present points. The second waits, and stores for each step queued since its last call the objectives of the groups
  // followed by the squared norm of the gradient.
  void (*queue_step)(ResidualBatch *batch, Descent descent, double rate);
  void (*finish_steps)(ResidualBatch *batch, double *records);
} ResidualBatchOperations;

// The first member of each implementation.
struct ResidualBatch {
  const ResidualBatchOperations *operations;
};

static inline void residual_batch_destroy(ResidualBatch *batch) {
  if (batch) batch->operations->destroy(batch);
}
