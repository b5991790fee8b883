// The command line and the -opt file, split into entries that record their source location.
#pragma once

#include "language/statements.h"

// An option or a statement of the problem language. Both have a name and a value.
typedef struct {
  Statement statement;
  int line, column;  // of the dash, if it is in a file
} InputEntry;

typedef struct {
  char *command_line;  // without the program's name, quoted for a shell
  char *file, *text;   // the path and contents of the -opt file; "" if there is none
  GArray *entries;     // of InputEntry: those of the file in order, then those of the command line
} Input;

// `arguments` is null-terminated and excludes the program's name. Returns null on error.
[[nodiscard]] Input *input_create(const char *const *arguments, Error *error);
// Parses `text`, which must be normalised as by text_read_file, as the contents of `file`.
[[nodiscard]] bool input_add_file(Input *input, const char *file, const char *text, Error *error);
void input_destroy(Input *input);

static inline const InputEntry *input_get_entry(const Input *input, guint index) {
  return &g_array_index(input->entries, InputEntry, index);
}

// The effective entry for `name` (without its dash), which is the last one; or null.
const InputEntry *input_find_entry(const Input *input, const char *name);

// The location and text for an error message, as in `heat.petsc:3:1: -tolerance small`, with a note on any confusable
// Unicode character. The caller frees it.
char *input_entry_describe(const InputEntry *entry);

// Whether the entry is part of the problem's definition: a statement of the language, or -mesh.
bool input_entry_defines_problem(const InputEntry *entry);

// Resolves a relative `path` against the directory of the file that has `statement`, if any. The caller frees it.
char *input_resolve_path(const Statement *statement, const char *path);

// If `overrides` has entries called `name`, they replace the command line's entries of that name in `input`.
void input_override_entries(Input *input, const Input *overrides, const char *name);

// The entries that define the problem, as an array of Statement. The caller frees the array.
GArray *input_get_statements(const Input *input);
// The problem of an input that refers to no data files, or null on error.
[[nodiscard]] Problem *input_create_problem(const Input *input, Error *error);
