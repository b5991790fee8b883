#include "expr/codegen.h"

#include <math.h>

#include "expr/instructions.h"

typedef struct {
  int arity;
  const char *value;  // a C expression in the operands a, b and c
} OpcodeText;

#define TABLE_ARRAY (const double *)(uint64_t)a
#define X(identifier, name, arity, kind, cost, value, ...) {arity, G_STRINGIFY(value)},
static const OpcodeText OPCODE_TEXTS[] = {OPERATIONS(X) EXTRA_INSTRUCTIONS(X)};
#undef X

int opcode_get_arity(int opcode) { return OPCODE_TEXTS[opcode].arity; }

// The code is compiled without contraction, so the fused instructions call fma.
static const char *get_value_text(int opcode) {
  switch (opcode) {
    case KERNEL_PRODUCT_PLUS:
      return "fma(a, b, c)";
    case KERNEL_PRODUCT_MINUS:
      return "fma(a, b, -c)";
    case KERNEL_MINUS_PRODUCT:
      return "fma(-a, b, c)";
    default:
      return OPCODE_TEXTS[opcode].value;
  }
}

static void append_element(const CodeArray *arrays, int index, GString *text) {
  for (; index >= arrays->count; arrays++) index -= arrays->count;
  g_string_append_printf(text, "%s[%d * %s]", arrays->name, index, arrays->stride);
}

void codegen_append_number(double value, GString *text) {
  char digits[G_ASCII_DTOSTR_BUF_SIZE];
  g_string_append(text, isnan(value)   ? "NAN"
                        : isinf(value) ? (value > 0 ? "INFINITY" : "-INFINITY")
                                       : g_ascii_formatd(digits, sizeof digits, "%.17e", value));
}

// A slot that has no variable holds a constant.
static void append_operand(const Program *program, const bool *is_declared, int slot, GString *text) {
  if (is_declared[slot])
    g_string_append_printf(text, "s%d", slot);
  else
    codegen_append_number(*program->slots[slot], text);
}

static bool is_operand_letter(const char *value, const char *letter) {
  return *letter >= 'a' && *letter <= 'c' && !g_ascii_isalnum(letter[1]) &&
         (letter == value || !g_ascii_isalnum(letter[-1]));
}

// The operands are substituted for their letters, since a compiler is slow on thousands of variables.
static void append_value(const Program *program, const bool *is_declared, const Instruction *instruction,
                         TableLocator tables, GString *text) {
  const char *value = get_value_text(instruction->kernel);
  const bool reads_table = instruction->kernel == KERNEL_ENTRY || instruction->kernel == KERNEL_SEARCH;
  for (const char *letter = value; *letter; letter++) {
    if (!is_operand_letter(value, letter)) {
      g_string_append_c(text, *letter);
      continue;
    }
    const int slot = instruction->operands[*letter - 'a'];
    g_string_append_c(text, '(');
    if (reads_table && *letter == 'a')
      g_string_append_printf(text, "%juULL", (uintmax_t)tables.locate(tables.data, program->slots[slot]));
    else
      append_operand(program, is_declared, slot, text);
    g_string_append_c(text, ')');
  }
}

// No store comes before a load, so the compiler may hoist all loads.
void program_emit(const Program *program, const CodeArray *inputs, const CodeArray *outputs, TableLocator tables,
                  GString *text) {
  g_autofree bool *is_declared = g_new0(bool, program->slot_count);
  for (guint i = 0; i < program->instructions->len; i++) {
    const Instruction *instruction = &g_array_index(program->instructions, Instruction, i);
    for (int k = 0; k < opcode_get_arity(instruction->kernel); k++) {
      const int slot = instruction->operands[k];
      if (slot >= program->input_count || is_declared[slot]) continue;
      g_string_append_printf(text, "  const double s%d = ", slot);
      append_element(inputs, slot, text);
      g_string_append(text, ";\n");
      is_declared[slot] = true;
    }
    g_string_append_printf(text, "  %ss%d = ", is_declared[instruction->result] ? "" : "double ", instruction->result);
    append_value(program, is_declared, instruction, tables, text);
    g_string_append(text, ";\n");
    is_declared[instruction->result] = true;
  }
  for (int j = 0; j < program->output_count; j++) {
    append_element(outputs, j, g_string_append(text, "  "));
    g_string_append_printf(text, " = s%d;\n", program->input_count + j);
  }
}

void programs_emit_operations(int count, const Program *const *programs, GString *text) {
  bool is_used[G_N_ELEMENTS(OPCODE_TEXTS)] = {};
  for (int p = 0; p < count; p++)
    for (guint i = 0; i < programs[p]->instructions->len; i++)
      is_used[g_array_index(programs[p]->instructions, Instruction, i).kernel] = true;
  for (int opcode = 0; opcode < (int)G_N_ELEMENTS(OPCODE_TEXTS); opcode++)
    if (is_used[opcode]) g_string_append_printf(text, "  if (kind == %d) return %s;\n", opcode, get_value_text(opcode));
}

int program_get_length(const Program *program) { return (int)program->instructions->len; }
int program_get_input_count(const Program *program) { return program->input_count; }
int program_get_output_count(const Program *program) { return program->output_count; }
