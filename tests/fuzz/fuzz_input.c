// The libFuzzer target of scripts/fuzz: any text must give a problem or an error message, without a crash, leak or
// timeout.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "language/create_problem.h"
#include "options/input.h"
#include "problem/term_quadrature.h"
#include "problem/view.h"

static bool read_data([[maybe_unused]] void *context, [[maybe_unused]] FileName file, const Problem *problem,
                      Measurements *data, [[maybe_unused]] Error *error) {
  if (data->count > 0) return true;
  *data = (Measurements){1, g_new0(double, problem->axis_count), g_new0(double, problem->field_count)};
  for (int field = 1; field < problem->field_count; field++) data->values[field] = NAN;
  return true;
}

// The length of the path determines the knot counts.
static bool read_table([[maybe_unused]] void *context, FileName file, [[maybe_unused]] const char *name,
                       const char *const *arguments, [[maybe_unused]] bool required, GridValues *grid,
                       [[maybe_unused]] Error *error) {
  int total = 1;
  for (int axis = 0; arguments[axis]; axis++) {
    total *= grid->counts[axis] = 1 + (int)(strlen(file.path) + axis) % 5;
    grid->coordinates[axis] = g_new(double, grid->counts[axis]);
    for (int i = 0; i < grid->counts[axis]; i++) grid->coordinates[axis][i] = 600 * i * i - 10;
  }
  grid->values = g_new(double, total);
  for (int i = 0; i < total; i++) grid->values[i] = sin(i);
  return true;
}

// The queries that every method makes on a new problem.
static void run_common_queries(const Problem *problem) {
  g_autoptr(GString) text = g_string_new("");
  problem_describe(problem, text);
  if (problem->time_axis >= 0) g_array_unref(problem_find_breakpoints(problem, problem->time_axis));
  if (problem->geometry) g_array_unref(geometry_find_reentrant_corners(problem->geometry));
  for (int i = 0; problem->geometry && i < MIN(problem->term_count, 8); i++)
    term_quadrature_destroy(term_quadrature_create(problem, &problem->terms[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static const ProblemFiles FILES = {.read_data = read_data, .read_table = read_table};
  g_autofree char *valid = g_utf8_make_valid((const char *)bytes, (gssize)size),
                  *text = g_strconcat(valid, "\n", nullptr);
  Error error = {""};
  Input *input = input_create((const char *[]){nullptr}, &error);
  Problem *problem = nullptr;
  if (input_add_file(input, "in", text, &error)) {
    g_autoptr(GArray) statements = input_get_statements(input);
    problem =
        problem_create_with_files((int)statements->len, (Statement *)(void *)statements->data, &FILES, false, &error);
  }
  if (problem) run_common_queries(problem);
  if (!problem && !*error.message) abort();
  problem_destroy(problem);
  input_destroy(input);
  return 0;
}
