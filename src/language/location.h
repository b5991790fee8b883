// Source locations in statements, for error messages.
#pragma once

#include "language/statements.h"

typedef struct {
  const Statement *statement;
  int offset;  // in bytes, from the start of its value
} Location;

// Sets the message `file:line:column: cause` and returns false.
[[gnu::format(printf, 3, 4)]] bool error_set_at(Error *error, Location location, const char *format, ...);

// Returns text such as `heat.petsc:7:12: -boundary "all: u = 0"`, which the caller frees.
char *location_format_origin(Location location);
