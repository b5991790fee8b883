#include "methods/spline/adapt/time_marching.h"

// Converts between ascending order of time and the order of solving.
static void reverse_if_backwards(const TimeMarching *marching, GPtrArray *windows) {
  for (guint i = 0; marching->mesh->options->backwards && i < windows->len / 2; i++) {
    void *opposite = windows->pdata[windows->len - 1 - i];
    windows->pdata[windows->len - 1 - i] = windows->pdata[i];
    windows->pdata[i] = opposite;
  }
}

void time_marching_begin(const TimeMarching *marching) {
  if (!marching->resumed) return;
  GPtrArray *windows = marching->resumed->windows;
  int count = CLAMP(marching->statistics->finished_windows, 0, (int)windows->len);
  marching->statistics->finished_windows = count;
  reverse_if_backwards(marching, windows);
  for (int i = 0; i < count; i++) spline_append_window(marching->spline, g_steal_pointer(&windows->pdata[i]));
  g_ptr_array_remove_range(windows, 0, count);
}

void time_marching_end(const TimeMarching *marching) { reverse_if_backwards(marching, marching->spline->windows); }

PetscErrorCode time_marching_append_window(MPI_Comm comm, const TimeMarching *marching, SplineWindow *window,
                                           double loss) {
  MarchingStatistics *statistics = marching->statistics;
  bool is_due = false;
  PetscFunctionBeginUser;
  spline_append_window(marching->spline, window);
  if (statistics->status != MARCHING_TIMED_OUT) statistics->loss += loss;
  if (statistics->status != MARCHING_SOLVED) PetscFunctionReturn(0);
  statistics->finished_windows++;
  if (marching->checkpoint.write) PetscCall(checkpoint_check_due(marching->context->checkpointer, comm, &is_due));
  if (!is_due) PetscFunctionReturn(0);
  reverse_if_backwards(marching, marching->spline->windows);
  PetscCall(marching->checkpoint.write(comm, marching->checkpoint.data));
  reverse_if_backwards(marching, marching->spline->windows);
  PetscFunctionReturn(0);
}

void time_marching_set_status(const TimeMarching *marching, MarchingStatus status, const char *message) {
  marching->statistics->status = status;
  g_strlcpy(marching->statistics->message, message, sizeof marching->statistics->message);
}

const SplineWindow *time_marching_get_last_window(const TimeMarching *marching) {
  int count = (int)marching->spline->windows->len;
  return count ? spline_get_window(marching->spline, count - 1) : nullptr;
}

const SplineWindow *time_marching_get_interrupted_window(const TimeMarching *marching) {
  return marching->resumed && marching->resumed->windows->len ? spline_get_window(marching->resumed, 0) : nullptr;
}
