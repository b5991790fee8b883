// The instruction set and representation of a compiled program. Private to src/expr.
#pragma once

#include "expr/program.h"

// Instructions that are not graph operations, in the format of OPERATIONS: a copy and the fused multiply-adds.
#define EXTRA_INSTRUCTIONS(X)                             \
  X(COPY, "", 1, SMOOTH, 1, a, none)                      \
  X(PRODUCT_PLUS, "", 3, SMOOTH, 1, (a) * (b) + c, none)  \
  X(PRODUCT_MINUS, "", 3, SMOOTH, 1, (a) * (b) - c, none) \
  X(MINUS_PRODUCT, "", 3, SMOOTH, 1, c - a * b, none)

// clang-format off
// Opcodes. Each Operation is its own opcode.
#define X(identifier, ...) KERNEL_##identifier,
enum { OPERATIONS(X) EXTRA_INSTRUCTIONS(X) };
#undef X
// clang-format on

// Bit k of `scalars` is set if operand k is one value for all `count` points.
typedef void InstructionLoop(int scalars, int count, double *restrict result, const double *restrict x,
                             const double *restrict y, const double *restrict z);

typedef struct {
  InstructionLoop *loop;
  int kernel;               // opcode
  int scalars;              // as for InstructionLoop
  int result, operands[3];  // indices into Program.slots
} Instruction;

struct Program {
  int uniform_count, input_count, output_count;
  GArray *instructions;
  int slot_count;
  double **slots;
  double *storage;  // the registers, then the constants
  double cost;
  GPtrArray *lookup_tables;  // references to the lookup tables in use
};

int opcode_get_arity(int opcode);
