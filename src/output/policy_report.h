// Monte Carlo evaluation of the policy of a solved control problem, for any method: the -hjb_judge_ options.
#pragma once

#include "model/model.h"
#include "options/options.h"
#include "output/summary.h"

typedef struct {
  int path_count, step_count;
  int output_path_count;   // the sample paths that the result stores
  Problem *noise_variant;  // the problem with the noise of -hjb_judge_noise, or null
  bool has_options;        // whether any of the options is set
} PolicyReportOptions;

// `input` and `files` define the problem. A policy that `is_cheap` to evaluate gets more paths by default.
[[nodiscard]] PetscErrorCode policy_report_read_options(Options *options, const Input *input, const ProblemFiles *files,
                                                        bool is_cheap, PolicyReportOptions *report_options);
void policy_report_clear_options(PolicyReportOptions *report_options);

// Collective. Sets "objective", "objective_stderr", "value_at_start" and the Cole-Hopf values in the summary. If any
// path diverges, it sets `*diverged`, the objective is null, and the summary is marked unfinished.
[[nodiscard]] PetscErrorCode policy_report_evaluate(MPI_Comm comm, const PolicyReportOptions *report_options,
                                                    const Problem *problem, Model model, Summary *summary,
                                                    bool *diverged);
