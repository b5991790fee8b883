// The names of the statements.
#include "language/statements.h"

#include <string.h>

#include "language/statement_kind.h"

// In the order of StatementKind.
static const char *const STATEMENT_NAMES[] = {
    "domain",   "time",         "fields",        "let",       "equation",       "initial", "terminal", "boundary",
    "periodic", "point",        "exact",         "guess",     "region",         "unknown", "data",     "constraint",
    "report",   "table",        "complex",       "parameter", "coordinates",    "state",   "control",  "dynamics",
    "noise",    "running_cost", "terminal_cost", "start",     "start_variance", "bounds",  "feedback", nullptr};

const char *const *statement_get_names(void) { return STATEMENT_NAMES; }

bool statement_is_known(const char *name) { return g_strv_contains(STATEMENT_NAMES, name); }

StatementKind statement_get_kind(const Statement *statement) {
  StatementKind kind = 0;
  while (kind < STATEMENT_KIND_COUNT && strcmp(STATEMENT_NAMES[kind], statement->name) != 0) kind++;
  return kind;
}
