#include "methods/common/timings.h"

constexpr guint MAX_SAMPLES = 100000;  // enough for a median, however long the run

TrainingTimings timings_create(void) {
  return (TrainingTimings){g_array_new(FALSE, FALSE, sizeof(double)), g_array_new(FALSE, FALSE, sizeof(double))};
}

void timings_clear(TrainingTimings *timings) {
  g_array_unref(timings->step_seconds);
  g_array_unref(timings->gradient_seconds);
}

void timings_append(GArray *samples, double seconds) {
  if (samples->len < MAX_SAMPLES) g_array_append_val(samples, seconds);
}

void timings_record(GArray *samples, double start_time) { timings_append(samples, MPI_Wtime() - start_time); }

// Sorts `seconds` in place.
static PetscErrorCode compute_median_milliseconds(MPI_Comm comm, GArray *seconds, double *median) {
  PetscFunctionBeginUser;
  PetscCall(PetscSortReal((PetscInt)seconds->len, (double *)(void *)seconds->data));
  *median = seconds->len > 0 ? 1e3 * g_array_index(seconds, double, seconds->len / 2) : NAN;
  PetscCallMPI(MPI_Bcast(median, 1, MPI_DOUBLE, 0, comm));
  PetscFunctionReturn(0);
}

PetscErrorCode timings_compute_medians(const TrainingTimings *timings, MPI_Comm comm, Solution *solution) {
  PetscFunctionBeginUser;
  PetscCall(compute_median_milliseconds(comm, timings->step_seconds, &solution->ms_per_step));
  PetscCall(compute_median_milliseconds(comm, timings->gradient_seconds, &solution->ms_per_gradient));
  PetscFunctionReturn(0);
}
