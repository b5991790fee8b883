#include "methods/common/solve_context.h"

#include <math.h>
#include <signal.h>

#include "output/progress.h"
#include "parallel/broadcast.h"

static volatile sig_atomic_t signal_received;

static void handle_stop_signal(int) { signal_received = true; }

void stop_signal_install_handlers(void) {
  struct sigaction action = {.sa_handler = handle_stop_signal, .sa_flags = SA_RESTART};
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGUSR1, &action, nullptr);
}

bool stop_signal_is_raised(void) { return signal_received; }

double context_get_remaining_seconds(const SolveContext *context) {
  return signal_received ? -INFINITY : context->deadline - MPI_Wtime();
}

PetscErrorCode context_check_deadline(const SolveContext *context, MPI_Comm comm, double required_seconds,
                                      bool *exceeded) {
  PetscFunctionBeginUser;
  *exceeded = context_get_remaining_seconds(context) < required_seconds;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, exceeded, 1, MPI_C_BOOL, MPI_LOR, comm));
  PetscFunctionReturn(0);
}

PetscErrorCode context_poll_stop_flags(const SolveContext *context, StopFlags *flags) {
  bool checkpoint_due;
  PetscFunctionBeginUser;
  PetscCall(checkpoint_check_due(context->checkpointer, MPI_COMM_SELF, &checkpoint_due));
  bool values[] = {stop_signal_is_raised(), checkpoint_due, context_get_remaining_seconds(context) < 0};
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, values, G_N_ELEMENTS(values), MPI_C_BOOL, MPI_LOR, context->comm));
  *flags = (StopFlags){values[0], values[1], values[2]};
  PetscFunctionReturn(0);
}

void context_show_progress(const SolveContext *context, const char *format, ...) {
  if (context->quiet || !is_root(context->comm) || !progress_is_due()) return;
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *line = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  progress_show(line);
}
