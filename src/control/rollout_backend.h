// The interface through which a value function is trained on a device: steps of Adam, each on a batch of paths.
//
// The loss is that of rollout.h, that of ResidualLoss, or their sum. The ranks share each batch and keep equal weights.
#pragma once

#include "control/rollout.h"
#include "control/step_control.h"

// The ranks that share a batch.
typedef struct {
  void *data;
  void (*sum)(void *data, double *values, size_t count);  // in place; null if there is one rank
  bool accepts_device_memory;                             // whether `sum` does, besides the host's
  double (*read_clock)(void *data);                       // the time on rank 0, and 0 on the others
} RankGroup;

typedef struct {
  ValueFunction *phi;  // must outlive the back end, as must the arrays
  Precision precision;
  PathLoss loss;
  ResidualLoss residuals;  // without `huber_threshold`; excludes an HJB term in `loss`
  int time_step_count;
  const double *start_deviations;  // those of every PathBlock
  int max_path_count;              // on this rank
  bool clips_gradient;
  RankGroup ranks;
} RolloutBackendOptions;

typedef struct {
  PathBlock paths;  // on this rank
  int total_path_count;
  const double *times;   // [time_step_count + 1]
  bool updates_weights;  // or only evaluates the batch
  double rate;
} RolloutStep;

typedef struct {
  int step_count;         // that were taken
  double end_time;        // on the clock of rank 0
  double update_seconds;  // spent in Adam's updates, if the device times them apart from the gradients
} RolloutRun;

typedef struct RolloutBackend RolloutBackend;

// The head of each implementation's own structure.
struct RolloutBackend {
  bool is_reference;   // whether other implementations are checked against this one
  int max_run_length;  // the most steps of one call of run_steps
  // Collective. Takes the steps in order, and stops after the first whose batch is invalid, which changes no weight.
  // Fills a result for each, and updates `means`. How the steps are divided among calls does not affect any number.
  RolloutRun (*run_steps)(RolloutBackend *backend, int step_count, const RolloutStep *steps, RunningMeans *means,
                          BatchResult *results);
  // Stores the gradient of the last step's loss. That step must not have updated the weights.
  void (*get_gradient)(RolloutBackend *backend, double *gradient);
  void (*destroy)(RolloutBackend *backend);
};

// The CPU implementation. Its default batch is the same for any number of ranks, and so are the results, up to
// rounding.
constexpr int CPU_DEFAULT_PATH_COUNT = 64;
RolloutBackend *cpu_rollout_create(const RolloutBackendOptions *options);
