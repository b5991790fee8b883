#include "output/summary.h"

#include <math.h>

#include "analysis/error_norms.h"
#include "output/json_values.h"
#include "parallel/broadcast.h"

void summary_mark_unfinished(Summary *summary, const char *format, ...) {
  if (!summary->converged) return;
  va_list arguments;
  va_start(arguments, format);
  g_free(summary->reason);
  summary->reason = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  summary->converged = false;
  json_object_set_new(summary->json, "converged", json_false());
  json_object_set_new(summary->json, "reason", json_create_string(summary->reason));
}

PetscErrorCode summary_add_errors(MPI_Comm comm, const Problem *problem, const Solution *solution, Summary *summary) {
  if (problem->control) return 0;
  json_t *by_field = json_object_get(summary->json, "errors");
  g_autofree double *errors = g_new(double, problem->field_count);
  PetscCall(error_norms_compute(comm, problem, solution, errors));
  for (int i = 0; i < problem->field_count; i++) {
    if (problem->fields[i].exact != EXPR_NONE)
      json_object_set_new(by_field, problem->fields[i].name, json_create_number(errors[i]));
  }
  return 0;
}

static void add_identified(const Problem *problem, const Solution *solution, Summary *summary) {
  g_autoptr(GString) undetermined = g_string_new(nullptr);
  summary->identified = g_new(double, problem->unknown_count);
  for (int i = 0; i < problem->unknown_count; i++)
    summary->identified[i] = solution->identified ? solution->identified[i].value : NAN;
  for (int i = 0; solution->identified && i < problem->unknown_count; i++) {
    const char *name = problem->unknowns[i].name;
    json_set_number(json_object_get(summary->json, "identified"), name, solution->identified[i].value);
    json_set_number(json_object_get(summary->json, "standard_errors"), name, solution->identified[i].standard_error);
    if (!solution->identified[i].undetermined) continue;
    json_array_append_new(json_object_get(summary->json, "undetermined"), json_create_string(name));
    g_string_append_printf(undetermined, "%s%s", undetermined->len ? ", " : "", name);
  }
  if (undetermined->len)
    summary_mark_unfinished(summary, "the %s cannot determine %s: other values fit as well",
                            problem->data ? "data" : "problem", undetermined->str);
}

static json_t *create_document(MPI_Comm comm, const char *method, const Problem *problem, const Solution *solution,
                               double seconds) {
  const struct {
    const char *key;
    json_t *value;
  } members[] = {
      {"method", json_create_string(method)},
      {"model", json_create_string(solution->description)},
      {"converged", json_boolean(solution->converged)},
      {"reason", solution->converged ? json_null() : json_create_string(solution->reason)},
      {"ranks", json_integer(comm_get_size(comm))},
      {"device", json_create_string(solution->device ? solution->device : "cpu")},
      {"unknowns", json_integer(solution->unknowns)},
      {"iterations", json_integer(solution->iterations)},
      {"seconds", json_create_number(seconds)},
      {"ms_per_gradient", json_create_number(solution->ms_per_gradient)},
      {"ms_per_step", json_create_number(solution->ms_per_step)},
      {"loss", json_create_number(solution->loss)},
      {"error_estimate", json_create_number(solution->error_estimate)},
      {"caveat", *solution->caveat ? json_create_string(solution->caveat) : json_null()},
      {"errors", json_object()},
      {"constants", json_object()},
      {"reports", json_object()},
      {"series", json_object()},
      {"identified", json_object()},
      {"standard_errors", json_object()},
      {"undetermined", json_array()},
      {"misfit", json_object()},
      {"version", json_create_string(PDEML_VERSION)},
  };
  json_t *json = json_object();
  for (size_t i = 0; i < G_N_ELEMENTS(members); i++) json_object_set_new(json, members[i].key, members[i].value);
  for (int i = 0; i < problem->constant_count; i++)
    json_set_number(json_object_get(json, "constants"), problem->constants[i].name, problem->constants[i].value);
  return json;
}

Summary *summary_create(MPI_Comm comm, const char *method, const Problem *problem, const Solution *solution,
                        double seconds) {
  Summary *summary = g_new(Summary, 1);
  *summary = (Summary){.method = g_strdup(method),
                       .converged = solution->converged,
                       .reason = g_utf8_make_valid(solution->converged ? "" : solution->reason, -1),
                       .unknowns = solution->unknowns,
                       .seconds = seconds,
                       .error_estimate = isfinite(solution->error_estimate) ? solution->error_estimate : NAN,
                       .json = create_document(comm, method, problem, solution, seconds)};
  add_identified(problem, solution, summary);
  return summary;
}

Summary *summary_parse(const char *text) {
  json_t *json = json_loads(text, 0, nullptr);
  if (!json_is_object(json)) {
    json_decref(json);
    return nullptr;
  }
  Summary *summary = g_new(Summary, 1);
  *summary = (Summary){.method = g_strdup(json_get_string(json, "method")),
                       .converged = json_is_true(json_object_get(json, "converged")),
                       .reason = g_strdup(json_get_string(json, "reason")),
                       .unknowns = json_integer_value(json_object_get(json, "unknowns")),
                       .seconds = json_get_number(json, "seconds"),
                       .error_estimate = json_get_number(json, "error_estimate"),
                       .json = json};
  return summary;
}

void summary_parse_identified(Summary *summary, const Problem *problem) {
  summary->identified = g_new(double, problem->unknown_count);
  for (int i = 0; i < problem->unknown_count; i++)
    summary->identified[i] = json_get_number(json_object_get(summary->json, "identified"), problem->unknowns[i].name);
}

void summary_destroy(Summary *summary) {
  if (!summary) return;
  json_decref(summary->json);
  g_free(summary->method);
  g_free(summary->reason);
  g_free(summary->identified);
  g_free(summary);
}

char *summary_to_json(const Summary *summary) {
  char *dump = json_dumps(summary->json, JSON_INDENT(2)), *text = g_strconcat(dump, "\n", nullptr);
  free(dump);
  return text;
}

static void describe_errors(json_t *errors, GString *text) {
  const char *field, *separator = "error      ";
  json_t *error;
  json_object_foreach(errors, field, error) {
    g_string_append_printf(text, "%s%s %.2e", separator, field, json_to_number(error));
    separator = ", ";
  }
  if (json_object_size(errors)) g_string_append(text, " (relative L2, against -exact)\n");
}

static void describe_policy(const json_t *json, GString *text) {
  double cost = json_get_number(json, "objective"), exact = json_get_number(json, "cole_hopf");
  if (isnan(cost)) return;
  g_string_append_printf(text, "policy     cost %.7g +- %.2g; Phi at the start %.7g", cost,
                         json_get_number(json, "objective_stderr"), json_get_number(json, "value_at_start"));
  if (!isnan(exact))
    g_string_append_printf(text, "; Cole-Hopf %.7g +- %.2g", exact, json_get_number(json, "cole_hopf_stderr"));
  g_string_append_c(text, '\n');
}

static void describe_identified(const json_t *json, GString *text) {
  const char *name;
  json_t *value, *undetermined;
  size_t index;
  json_object_foreach(json_object_get(json, "identified"), name, value) {
    double error = json_get_number(json_object_get(json, "standard_errors"), name);
    g_string_append_printf(text, "identified %s = %.10g", name, json_to_number(value));
    if (!isnan(error)) g_string_append_printf(text, " +- %.2g (standard error)", error);
    json_array_foreach(json_object_get(json, "undetermined"), index, undetermined) {
      if (g_strcmp0(json_string_value(undetermined), name) == 0) g_string_append(text, "; NOT DETERMINED");
    }
    g_string_append_c(text, '\n');
  }
  json_object_foreach(json_object_get(json, "misfit"), name, value) {
    g_string_append_printf(text, "misfit     %s %.3g (root mean square of %.0f measurements; %.2e relative)\n", name,
                           json_get_number(value, "rms"), json_get_number(value, "count"),
                           json_get_number(value, "relative"));
  }
}

static void describe_reports(const json_t *json, GString *text) {
  const char *name;
  json_t *value;
  json_object_foreach(json_object_get(json, "reports"), name, value) {
    const json_t *series = json_object_get(json_object_get(json, "series"), name);
    double min_value = NAN, max_value = NAN;
    for (size_t i = 0; i < json_array_size(series); i++)
      min_value = fmin(min_value, json_to_number(json_array_get(series, i))),
      max_value = fmax(max_value, json_to_number(json_array_get(series, i)));
    g_string_append_printf(text, "report     %s = %.10g", name, json_to_number(value));
    if (series) g_string_append_printf(text, " at the end; between %.10g and %.10g", min_value, max_value);
    g_string_append_c(text, '\n');
  }
}

static void describe_solve(const json_t *json, GString *text) {
  g_string_append_printf(text, "model      %s: %s; %.0f unknowns\n", json_get_string(json, "method"),
                         json_get_string(json, "model"), json_get_number(json, "unknowns"));
  double ranks = json_get_number(json, "ranks"), iterations = json_get_number(json, "iterations");
  double loss = json_get_number(json, "loss");
  g_string_append_printf(text, "solve      %.3g s on %.0f rank%s, %.0f iteration%s", json_get_number(json, "seconds"),
                         ranks, ranks == 1 ? "" : "s", iterations, iterations == 1 ? "" : "s");
  if (!isnan(loss)) g_string_append_printf(text, ", loss %.2e", loss);
  g_string_append_c(text, '\n');
  double estimate = json_get_number(json, "error_estimate");
  if (!isnan(estimate)) g_string_append_printf(text, "estimate   %.2e (relative L2)\n", estimate);
  if (*json_get_string(json, "caveat"))
    g_string_append_printf(text, "note       %s\n", json_get_string(json, "caveat"));
}

void summary_describe(const Summary *summary, GString *text) {
  describe_solve(summary->json, text);
  describe_errors(json_object_get(summary->json, "errors"), text);
  describe_policy(summary->json, text);
  describe_identified(summary->json, text);
  describe_reports(summary->json, text);
}
