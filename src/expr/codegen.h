// Generates source code that evaluates a program at one point, in the subset common to C and CUDA. The code contains
// only expressions from the table of operations and numeric literals, never text from the input.
#pragma once

#include <stdint.h>

#include "expr/program.h"

// `count` values, accessed as `name[index * stride]`, where `stride` is a C expression.
typedef struct {
  const char *name, *stride;
  int count;
} CodeArray;

// Maps a lookup table to its address in the memory of the device that runs the generated code.
typedef struct {
  uintptr_t (*locate)(void *data, const double *table);
  void *data;
} TableLocator;

// Appends statements that read the inputs and then store the outputs, each from its list of arrays.
void program_emit(const Program *program, const CodeArray *inputs, const CodeArray *outputs, TableLocator tables,
                  GString *text);

// Appends, for each opcode in these programs, a statement that returns its value in `a`, `b` and `c` if `kind` is that
// opcode. The operand `a` of a table operation is the table's address, as a number.
void programs_emit_operations(int count, const Program *const *programs, GString *text);

// Appends a literal that denotes exactly `value`.
void codegen_append_number(double value, GString *text);

int program_get_length(const Program *program);  // in instructions
int program_get_input_count(const Program *program);
int program_get_output_count(const Program *program);
