// The kinds of statement of the input language.
#pragma once

#include "language/statements.h"

typedef enum {
  STATEMENT_DOMAIN,
  STATEMENT_TIME,
  STATEMENT_FIELDS,
  STATEMENT_LET,
  STATEMENT_EQUATION,
  STATEMENT_INITIAL,
  STATEMENT_TERMINAL,
  STATEMENT_BOUNDARY,
  STATEMENT_PERIODIC,
  STATEMENT_POINT,
  STATEMENT_EXACT,
  STATEMENT_GUESS,
  STATEMENT_REGION,
  STATEMENT_UNKNOWN,
  STATEMENT_DATA,
  STATEMENT_CONSTRAINT,
  STATEMENT_REPORT,
  STATEMENT_TABLE,
  STATEMENT_COMPLEX,
  STATEMENT_PARAMETER,
  STATEMENT_COORDINATES,
  STATEMENT_STATE,  // this and all later kinds belong to control problems
  STATEMENT_CONTROL,
  STATEMENT_DYNAMICS,
  STATEMENT_NOISE,
  STATEMENT_RUNNING_COST,
  STATEMENT_TERMINAL_COST,
  STATEMENT_START,
  STATEMENT_START_VARIANCE,
  STATEMENT_BOUNDS,
  STATEMENT_FEEDBACK,
  STATEMENT_KIND_COUNT,
} StatementKind;

// Returns STATEMENT_KIND_COUNT if the name of `statement` is unknown.
StatementKind statement_get_kind(const Statement *statement);
static inline const char *statement_get_name(StatementKind kind) { return statement_get_names()[kind]; }
