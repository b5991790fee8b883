// The summary of a run: the document PREFIX.json, and its text for the terminal.
#pragma once

#include <jansson.h>

#include "model/model.h"
#include "problem/problem.h"

// The members are the statistics on which later steps of a run depend. `json` is output: it is only written and
// printed.
typedef struct {
  char *method;
  bool converged;
  char *reason;  // the stopping reason if it has not converged, otherwise ""
  int64_t unknowns;
  double seconds;
  double error_estimate;  // NaN if there is none
  double *identified;     // [unknown_count] the values of the -unknown constants
  json_t *json;
} Summary;

Summary *summary_create(MPI_Comm comm, const char *method, const Problem *problem, const Solution *solution,
                        double seconds);
// From the text of summary_to_json, or null if it is not a JSON object. `identified` is null until the next call.
[[nodiscard]] Summary *summary_parse(const char *text);
void summary_parse_identified(Summary *summary, const Problem *problem);
void summary_destroy(Summary *summary);

// Marks a converged run as unfinished, with the formatted reason. An earlier reason is kept.
void summary_mark_unfinished(Summary *summary, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Collective. Sets "errors" against -exact, except for a control problem, whose error is computed along its paths.
[[nodiscard]] PetscErrorCode summary_add_errors(MPI_Comm comm, const Problem *problem, const Solution *solution,
                                                Summary *summary);

// The caller frees the text.
char *summary_to_json(const Summary *summary);
// Appends the lines that the program prints.
void summary_describe(const Summary *summary, GString *text);
