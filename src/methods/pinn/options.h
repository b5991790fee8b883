// The options of -method pinn: the networks, the points and the training.
#pragma once

#include "methods/common/device.h"
#include "solvers/adam.h"

// Numbers of points. Those on the boundary are divided among its sides.
typedef struct {
  int interior, boundary, initial;
} PointCounts;

constexpr int UNLIMITED = -1;

// The stage of Adam or SGD on resampled batches.
typedef struct {
  Descent kind;
  LearningRateSchedule schedule;
  int initial_steps;  // on the initial conditions and guesses alone
  int steps;          // or UNLIMITED, to fill the time
  int check_interval;
} SgdOptions;

// A count of 0 for points or windows leaves the choice to the method.
typedef struct {
  bool is_classic, is_coupled, is_per_field;
  bool is_verified;  // by splines
  Expr factor;       // B of a coupled ansatz, or EXPR_NONE
  Precision precision;
  Gpu *gpu;             // nullptr for the CPU
  double memory_bytes;  // of the device, for a rank's least-squares solver; the same on every rank
  int seed, window_count;
  NetworkShape shape;  // without its inputs and outputs
  bool is_width_adaptive;
  Sampling sampling;
  PointCounts points, refine_points;
  double boundary_weight, initial_weight;
  int periodic_order;  // the highest derivative that a penalty matches across periodic sides, or UNLIMITED
  SgdOptions sgd;
  int refine_steps;  // or UNLIMITED
} PinnOptions;

[[nodiscard]] PetscErrorCode pinn_options_read(const SolveContext *context, PinnOptions *options);

// Whether the problem can be solved one time window after another.
bool problem_allows_time_windows(const Problem *problem);
