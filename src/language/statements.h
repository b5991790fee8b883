// The statements of the input language, as text with source positions, and the callbacks that read their files.
#pragma once

#include "problem/problem.h"

// From byte `offset` on, the value of a statement is a verbatim copy of one source line.
typedef struct {
  int offset;
  int line, column;  // of that byte, from 1; columns count characters
} Segment;

// The caller owns everything here; a Problem keeps no pointer into it.
typedef struct {
  char *name;         // without the dash: "equation"
  char *value;        // quotes stripped and continuation lines joined; "" if there is none
  char *file;         // nullptr for the command line
  int segment_count;  // one for each source line of the value; may be 0 for the command line
  Segment *segments;  // [segment_count] by ascending offset, the first at offset 0
} Statement;

// Returns the names of all statements, without dashes, terminated by nullptr.
const char *const *statement_get_names(void);
bool statement_is_known(const char *name);

// A file that a statement names.
typedef struct {
  const Statement *statement;  // a relative `path` starts at the directory of its file
  const char *path;            // as written in the statement
} FileName;

constexpr int TABLE_MAX_ARGUMENTS = 4;
constexpr int TABLE_MAX_VALUES = 1000000;

// The values of a function on a tensor grid. The caller of `read_table` frees the arrays with g_free.
typedef struct {
  int counts[TABLE_MAX_ARGUMENTS];           // 1 along an argument on which it does not depend
  double *coordinates[TABLE_MAX_ARGUMENTS];  // ascending
  double *values;                            // row-major: the last argument varies fastest
} GridValues;

// File access for the builder. On failure a callback returns false with a message, to which the builder prepends the
// source location.
typedef struct {
  void *context;
  // Appends the rows of a -data file, with g_renew. The problem has its axes and fields, and no terms yet.
  bool (*read_data)(void *context, FileName file, const Problem *problem, Measurements *data, Error *error);
  // Reads the column or field `name` as a function of the columns or axes `arguments` (terminated by nullptr). If the
  // file lacks it and it is not `required`, succeeds and leaves `grid->values` nullptr.
  bool (*read_table)(void *context, FileName file, const char *name, const char *const *arguments, bool required,
                     GridValues *grid, Error *error);
} ProblemFiles;
