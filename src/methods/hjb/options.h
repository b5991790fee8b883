// The options of the hjb method: the value function's network, and its training.
#pragma once

#include "control/path_loss.h"
#include "methods/common/device.h"
#include "solvers/adam.h"

// The Hessian trace costs a pass through the network for each noise source. With more sources than this, the automatic
// recipe has a narrower network and fewer residuals.
constexpr int HJB_MAX_LOW_COST_TRACE_SOURCES = 24;

// A count of 0 selects the method's default.
typedef struct {
  SolveContext context;
  bool classic;  // the method of Li (2024), with the user's loss weights
  Precision precision;
  int seed;
  NetworkShape shape;  // without its input and output counts
  int quadratic_rank;  // classic only
  PathLoss loss;       // classic only
  int path_count, time_step_count, step_count, check_interval;
  double start_widening;  // the factor on the initial states' variances in training
  LearningRateSchedule schedule;
  Gpu *gpu;  // null for the CPU
} HjbOptions;

[[nodiscard]] PetscErrorCode hjb_options_read(const SolveContext *context, HjbOptions *hjb_options);
