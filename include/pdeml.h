// pdeml as a library: read a problem and solve it, or load a result, and evaluate the model.
//
// The functions that return a status, and pdeml_destroy, are collective: every rank of the communicator calls them,
// with the same arguments, from one thread. docs/library.md has the details.
#pragma once

#include <mpi.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The same as the program's exit status.
typedef enum {
  PDEML_DONE,
  PDEML_FAILED,  // possibly on some ranks only, in which case the others may block
  PDEML_BAD_INPUT,
  PDEML_UNFINISHED,  // there is a model, but the solve did not converge or reach its tolerance
} PdemlStatus;

// A problem, and its model once it is solved or loaded.
typedef struct Pdeml Pdeml;

typedef struct {
  const char *name;
  double low, high;
} PdemlAxis;

// Initialises MPI and PETSc, unless the caller has. pdeml_finish finalises only what pdeml_start initialised.
PdemlStatus pdeml_start(void);
PdemlStatus pdeml_finish(void);

// Reads and validates the input file `path`. `options` is a command line, quoted as for a shell. Either may be NULL.
// Unless the status is PDEML_DONE, *pdeml is NULL.
PdemlStatus pdeml_read(MPI_Comm comm, const char *path, const char *options, Pdeml **pdeml);
// Solves a problem that was read. It writes files only if the options have an -output.
PdemlStatus pdeml_solve(Pdeml *pdeml);
// Like pdeml_read, for the problem and the model in a result or a checkpoint.
PdemlStatus pdeml_load(MPI_Comm comm, const char *path, const char *options, Pdeml **pdeml);
void pdeml_destroy(Pdeml *pdeml);

// The coordinates of a point: the space axes or the states, and then time.
int pdeml_axis_count(const Pdeml *pdeml);
PdemlAxis pdeml_axis(const Pdeml *pdeml, int axis);
// The values of the model at a point: the fields, then the controls, then the components of any -report.
int pdeml_value_count(const Pdeml *pdeml);
const char *pdeml_value_name(const Pdeml *pdeml, int value);

// Fills values[count][value_count] at points[count][axis_count], which must lie in the domain.
PdemlStatus pdeml_evaluate(Pdeml *pdeml, size_t count, const double *points, double *values);

// A value of the summary PREFIX.json, such as "error_estimate" or "identified.nu". True is 1. NaN if there is none.
double pdeml_figure(const Pdeml *pdeml, const char *key);

// The error message of this rank's latest status, if that was not PDEML_DONE.
const char *pdeml_message(void);

// The whole program, from MPI_Init to MPI_Finalize. Returns its exit status.
int pdeml_main(int argc, char **argv);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
