#include "methods/pinn/checkpoint.h"

#include <math.h>

#include "methods/pinn/model.h"
#include "methods/pinn/training/trainer.h"

// The dataset "figures" has these entries, and then the unknown constants.
enum {
  STORED_ITERATIONS,
  STORED_WINDOW_STEPS,
  STORED_RESIDUAL,
  STORED_LOSS,
  STORED_APPARENT_ERROR,
  STORED_TOTAL_COUNT
};

static Ansatz *get_last_window(const PinnCheckpoint *checkpoint) {
  return g_ptr_array_index(checkpoint->windows, checkpoint->windows->len - 1);
}

static PetscErrorCode write_state(const void *state, Hdf5Group group) {
  const PinnCheckpoint *checkpoint = state;
  const Ansatz *last = get_last_window(checkpoint);
  const WindowTotals totals = checkpoint->totals;
  const double stored_totals[STORED_TOTAL_COUNT] = {(double)totals.iterations, (double)totals.window_steps,
                                                    totals.residual, totals.loss, totals.apparent_error};
  g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));
  PetscFunctionBeginUser;
  g_array_append_vals(values, stored_totals, STORED_TOTAL_COUNT);
  g_array_append_vals(values, last->unknowns, last->problem->unknown_count);
  PetscCall(hdf5_write_doubles(group, "figures", values->len, (double *)values->data));
  PetscCall(hdf5_write_doubles(group, "ends", checkpoint->ends->len, (double *)checkpoint->ends->data));
  PetscCall(
      hdf5_write_doubles(group, "history", checkpoint->history.rows->len, (double *)checkpoint->history.rows->data));
  PetscCall(state_archive_write(checkpoint->archive, group));
  PetscFunctionReturn(0);
}

PetscErrorCode pinn_checkpoint_write(const SolveContext *context, const PinnCheckpoint *checkpoint) {
  const Ansatz *last = get_last_window(checkpoint);
  g_autofree IdentifiedConstant *identified = g_new(IdentifiedConstant, context->problem->unknown_count);
  Solution partial_solution = {.model = pinn_model_create(context->comm, g_ptr_array_ref(checkpoint->windows)),
                               .iterations = checkpoint->totals.iterations,
                               .loss = NAN,
                               .error_estimate = NAN,
                               .ms_per_gradient = NAN,
                               .ms_per_step = NAN,
                               .history = checkpoint->history,
                               .identified = identified};
  g_autoptr(GString) text = g_string_new(nullptr);
  PetscFunctionBeginUser;
  ansatz_describe(last, text);
  g_strlcpy(partial_solution.description, text->str, sizeof partial_solution.description);
  partial_solution.unknowns = ansatz_count_weights(last, ansatz_get_all_networks(last));
  for (int k = 0; k < context->problem->unknown_count; k++)
    identified[k] = (IdentifiedConstant){last->unknowns[k], NAN, false};
  PetscCall(checkpoint_write(context->checkpointer, context->comm, &partial_solution, write_state, checkpoint));
  partial_solution.model.operations->destroy(partial_solution.model.data);
  PetscFunctionReturn(0);
}

// Whether the windows follow one another up to the end of the problem's time, and each network ends with its own.
static bool are_windows_consistent(const Problem *problem, const PinnCheckpoint *checkpoint) {
  const GArray *ends = checkpoint->ends;
  if (checkpoint->windows->len > ends->len) return false;
  if (problem->time_axis < 0) return ends->len == 1;
  double start = problem->axes[problem->time_axis].low;
  for (guint i = 0; i < ends->len; i++) {
    const double end = g_array_index(ends, double, i);
    const Ansatz *window = i < checkpoint->windows->len ? g_ptr_array_index(checkpoint->windows, i) : nullptr;
    if (!(end > start) || (window && window->end_time != end)) return false;
    start = end;
  }
  return start == problem->axes[problem->time_axis].high;
}

#define REQUIRE(condition) \
  PetscCheck(condition, state.comm, PETSC_ERR_USER_INPUT, "the stored state of the networks is damaged")

PetscErrorCode pinn_checkpoint_read(const Problem *problem, Hdf5Group model, Hdf5Group state,
                                    PinnCheckpoint *checkpoint) {
  g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));
  PetscFunctionBeginUser;
  *checkpoint = (PinnCheckpoint){.windows = g_ptr_array_new_with_free_func((GDestroyNotify)ansatz_destroy),
                                 .ends = g_array_new(FALSE, FALSE, sizeof(double)),
                                 .history = training_history_create(problem)};
  PetscCall(pinn_windows_read(problem, model, checkpoint->windows));
  PetscCall(hdf5_read_doubles(state, "figures", values));
  PetscCall(hdf5_read_doubles(state, "ends", checkpoint->ends));
  PetscCall(hdf5_read_doubles(state, "history", checkpoint->history.rows));
  if (state_archive_exists(state)) PetscCall(state_archive_read(state, &checkpoint->archive));
  REQUIRE((int)values->len == STORED_TOTAL_COUNT + problem->unknown_count);
  const double *stored = (double *)values->data;
  const double iterations = stored[STORED_ITERATIONS], window_steps = stored[STORED_WINDOW_STEPS];
  REQUIRE(window_steps >= 0 && window_steps <= iterations && iterations < 0x1p53);
  REQUIRE(checkpoint->history.rows->len % checkpoint->history.column_count == 0 &&
          are_windows_consistent(problem, checkpoint));
  checkpoint->totals = (WindowTotals){(int64_t)iterations, (int64_t)window_steps, stored[STORED_RESIDUAL],
                                      stored[STORED_LOSS], stored[STORED_APPARENT_ERROR]};
  for (int k = 0; k < problem->unknown_count; k++)
    get_last_window(checkpoint)->unknowns[k] = stored[STORED_TOTAL_COUNT + k];
  PetscFunctionReturn(0);
}

void pinn_checkpoint_clear(PinnCheckpoint *checkpoint) {
  g_clear_pointer(&checkpoint->windows, g_ptr_array_unref);
  g_clear_pointer(&checkpoint->ends, g_array_unref);
  g_clear_pointer(&checkpoint->history.rows, g_array_unref);
  g_clear_pointer(&checkpoint->archive, state_archive_destroy);
}
