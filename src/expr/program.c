// The bytecode compiler, with linear-scan register allocation, and its block-wise interpreter.
//
// Every operand is a slot in one table of pointers: the inputs, the outputs, then constants and registers in order of
// allocation. A register holds one block and is reused once its value is dead, so temporaries stay in cache.
#include "expr/program.h"

#include <math.h>

#include "expr/graph.h"
#include "expr/instructions.h"

constexpr int BLOCK_SIZE = 256;  // points
constexpr int ALIGNMENT = 64;    // bytes
// One cache line of padding avoids 4 KiB aliasing, in which loads wait on unrelated stores.
constexpr int REGISTER_STRIDE = BLOCK_SIZE + ALIGNMENT / sizeof(double);

typedef struct {
  InstructionLoop *loop;
  int cost;
} OpcodeInfo;

// For an operation of KIND_TABLE, the first slot points at the lookup table instead of holding its index.
#define TABLE_ARRAY x

// One specialised loop for each bit pattern of `scalars`, so that the C compiler can vectorise it.
#define LOOP_CASE(pattern, arity, value)                                      \
  if ((pattern) < 1 << (arity) && scalars == (pattern)) {                     \
    _Pragma("GCC unroll 4") for (int i = 0; i < count; i++) {                 \
      [[maybe_unused]] double a = x[(pattern) & 1 ? 0 : i];                   \
      [[maybe_unused]] double b = (arity) > 1 ? y[(pattern) & 2 ? 0 : i] : 0; \
      [[maybe_unused]] double c = (arity) > 2 ? z[(pattern) & 4 ? 0 : i] : 0; \
      result[i] = (value);                                                    \
    }                                                                         \
    return;                                                                   \
  }

// clang-format off
#define X(identifier, name, arity, kind, cost, value, ...)                                                   \
  static void loop_##identifier(int scalars, int count, double *restrict result, const double *restrict x,   \
                                const double *restrict y, const double *restrict z) {                        \
    LOOP_CASE(0, arity, value) LOOP_CASE(1, arity, value) LOOP_CASE(2, arity, value)                         \
    LOOP_CASE(3, arity, value) LOOP_CASE(4, arity, value) LOOP_CASE(5, arity, value)                         \
    LOOP_CASE(6, arity, value) LOOP_CASE(7, arity, value)                                                    \
  }
OPERATIONS(X)
EXTRA_INSTRUCTIONS(X)
#undef X

#define X(identifier, name, arity, kind, cost, ...) {loop_##identifier, cost},
static const OpcodeInfo OPCODES[] = {OPERATIONS(X) EXTRA_INSTRUCTIONS(X)};
#undef X
// clang-format on

// Where the value of one traversal step is stored.
typedef struct {
  int slot;       // -1 until one is assigned
  int use_count;  // remaining uses; an output has one more, so that it stays live
  bool scalar, in_register;
  bool fused;  // a product that is computed by the fused multiply-add of its only user
} ValueLocation;

typedef struct {
  Program *program;
  const Traversal *traversal;
  ValueLocation *locations;  // [traversal->count]
  int slot_count, register_count, constant_count;
  GArray *free_registers;  // slots
} ProgramCompiler;

static void count_uses(ProgramCompiler *compiler) {
  const Traversal *traversal = compiler->traversal;
  const Program *program = compiler->program;
  for (int i = 0; i < traversal->count; i++) {
    compiler->locations[i].slot = i < program->input_count ? i : -1;
    compiler->locations[i].scalar = i < program->uniform_count;
    for (int k = 0; k < traversal->steps[i].operand_count; k++)
      compiler->locations[traversal->steps[i].operands[k]].use_count++;
  }
  for (int j = 0; j < program->output_count; j++) {
    ValueLocation *location = &compiler->locations[traversal->roots[j]];
    location->use_count++;
    if (location->slot < 0 && traversal->steps[traversal->roots[j]].operand_count > 0)
      location->slot = program->input_count + j;
  }
}

// Only sums that depend on fields are fused: a coefficient such as sqrt(R^2 - x^2) at x = R needs both squares to be
// rounded identically.
static void select_fused_products(ProgramCompiler *compiler) {
  for (int i = 0; i < compiler->traversal->count; i++) {
    const TraversalStep *sum = &compiler->traversal->steps[i];
    Operation operation = sum->node->operation;
    if ((operation != OPERATION_ADD && operation != OPERATION_SUBTRACT) || !(sum->node->flags & HAS_FIELD)) continue;
    for (int k = sum->operand_count - 1; k >= 0; k--) {
      const TraversalStep *term = &compiler->traversal->steps[sum->operands[k]];
      ValueLocation *location = &compiler->locations[sum->operands[k]];
      location->fused =
          term->node->operation == OPERATION_MULTIPLY && term->operand_count > 0 && location->use_count == 1;
      if (location->fused) break;
    }
  }
}

static void allocate_register(ProgramCompiler *compiler, ValueLocation *location) {
  GArray *available = compiler->free_registers;
  location->in_register = true;
  if (available->len > 0) {
    location->slot = g_array_index(available, int, available->len - 1);
    g_array_set_size(available, available->len - 1);
  } else {
    location->slot = compiler->slot_count++;
    compiler->register_count++;
  }
}

// Operands are released after the result is allocated, so the result never aliases an operand.
static void emit_instruction(ProgramCompiler *compiler, int opcode, int result_slot, int count, const int *positions) {
  Instruction instruction = {.loop = OPCODES[opcode].loop, .kernel = opcode, .result = result_slot};
  for (int k = 0; k < count; k++) {
    ValueLocation *location = &compiler->locations[positions[k]];
    instruction.operands[k] = location->slot;
    instruction.scalars |= location->scalar << k;
    if (--location->use_count == 0 && location->in_register)
      g_array_append_val(compiler->free_registers, location->slot);
  }
  g_array_append_val(compiler->program->instructions, instruction);
  compiler->program->cost += OPCODES[opcode].cost;
}

static void emit_step(ProgramCompiler *compiler, const TraversalStep *step, ValueLocation *location) {
  if (location->slot < 0) allocate_register(compiler, location);
  for (int k = 0; k < step->operand_count; k++) {
    if (!compiler->locations[step->operands[k]].fused) continue;
    const int *factors = compiler->traversal->steps[step->operands[k]].operands;
    int difference = k == 0 ? KERNEL_PRODUCT_MINUS : KERNEL_MINUS_PRODUCT;
    int opcode = step->node->operation == OPERATION_ADD ? KERNEL_PRODUCT_PLUS : difference;
    emit_instruction(compiler, opcode, location->slot, 3, (int[]){factors[0], factors[1], step->operands[1 - k]});
    return;
  }
  emit_instruction(compiler, step->node->operation, location->slot, step->operand_count, step->operands);
}

static bool emit_instructions(ProgramCompiler *compiler) {
  const Program *program = compiler->program;
  for (int i = program->input_count; i < compiler->traversal->count; i++) {
    const TraversalStep *step = &compiler->traversal->steps[i];
    ValueLocation *location = &compiler->locations[i];
    if (step->node->operation == OPERATION_CONSTANT) {
      location->scalar = true;
      location->slot = compiler->slot_count++;
      compiler->constant_count++;
    } else if (step->node->operation >= OPERATION_COUNT) {
      return false;
    } else if (!location->fused) {
      emit_step(compiler, step, location);
    }
  }
  for (int j = 0; j < program->output_count; j++) {
    int slot = program->input_count + j, position = compiler->traversal->roots[j];
    if (compiler->locations[position].slot != slot) emit_instruction(compiler, KERNEL_COPY, slot, 1, &position);
  }
  return true;
}

// Redirects the first operand of each KIND_TABLE instruction to a new slot that points at its lookup table.
static void bind_lookup_tables(const Graph *graph, ProgramCompiler *compiler) {
  Program *program = compiler->program;
  for (guint i = 0; i < program->instructions->len; i++) {
    Instruction *instruction = &g_array_index(program->instructions, Instruction, i);
    if (instruction->loop != loop_ENTRY && instruction->loop != loop_SEARCH) continue;
    const double *table_index = program->slots[instruction->operands[0]];
    double *table = g_rc_box_acquire(graph_get_lookup_table(graph, table_index ? *table_index : 0));
    g_ptr_array_add(program->lookup_tables, table);
    program->slots = g_renew(double *, program->slots, compiler->slot_count + 1);
    program->slots[instruction->operands[0] = compiler->slot_count++] = table;
    program->slot_count = compiler->slot_count;
    instruction->scalars |= 1;
  }
}

static void allocate_storage(const ProgramCompiler *compiler) {
  Program *program = compiler->program;
  size_t register_length = (size_t)compiler->register_count * REGISTER_STRIDE;
  program->storage = g_malloc((register_length + compiler->constant_count) * sizeof(double) + ALIGNMENT);
  program->slot_count = compiler->slot_count;
  program->slots = g_new0(double *, compiler->slot_count);
  double *next_register = program->storage + -(guintptr)program->storage % ALIGNMENT / sizeof(double);
  double *next_constant = next_register + register_length;
  for (int i = program->input_count; i < compiler->traversal->count; i++) {
    const ValueLocation *location = &compiler->locations[i];
    if (location->scalar) {
      *next_constant = compiler->traversal->steps[i].node->value;
      program->slots[location->slot] = next_constant++;
    } else if (location->in_register && !program->slots[location->slot]) {
      program->slots[location->slot] = next_register;
      next_register += REGISTER_STRIDE;
    }
  }
}

Program *program_compile(const Graph *graph, int input_count, const Expr *inputs, int output_count,
                         const Expr *outputs) {
  return program_compile_uniform(graph, 0, input_count, inputs, output_count, outputs);
}

Program *program_compile_uniform(const Graph *graph, int uniform_count, int input_count, const Expr *inputs,
                                 int output_count, const Expr *outputs) {
  TraversalOptions options = {
      .root_count = output_count, .roots = outputs, .input_count = input_count, .inputs = inputs};
  g_auto(Traversal) traversal = graph_traverse(graph, options);
  g_autofree ValueLocation *locations = g_new0(ValueLocation, traversal.count);
  g_autoptr(GArray) free_registers = g_array_new(false, false, sizeof(int));
  Program *program = g_new(Program, 1);
  *program = (Program){.uniform_count = uniform_count,
                       .input_count = input_count,
                       .output_count = output_count,
                       .instructions = g_array_new(false, false, sizeof(Instruction)),
                       .lookup_tables = g_ptr_array_new_with_free_func(g_rc_box_release)};
  ProgramCompiler compiler = {program, &traversal, locations, .slot_count = input_count + output_count,
                              .free_registers = free_registers};
  count_uses(&compiler);
  select_fused_products(&compiler);
  if (!emit_instructions(&compiler)) {
    program_destroy(program);
    return nullptr;
  }
  allocate_storage(&compiler);
  bind_lookup_tables(graph, &compiler);
  return program;
}

void program_destroy(Program *program) {
  if (!program) return;
  g_array_unref(program->instructions);
  g_ptr_array_unref(program->lookup_tables);
  g_free(program->slots);
  g_free(program->storage);
  g_free(program);
}

void program_run(Program *program, int count, const double *const *inputs, double *const *outputs) {
  double **slots = program->slots;
  for (int i = 0; i < program->uniform_count; i++) slots[i] = (double *)inputs[i];
  for (int first = 0; first < count; first += BLOCK_SIZE) {
    for (int i = program->uniform_count; i < program->input_count; i++) slots[i] = (double *)inputs[i] + first;
    for (int j = 0; j < program->output_count; j++) slots[program->input_count + j] = outputs[j] + first;
    for (guint i = 0; i < program->instructions->len; i++) {
      const Instruction *instruction = &g_array_index(program->instructions, Instruction, i);
      const int *operands = instruction->operands;
      instruction->loop(instruction->scalars, MIN(BLOCK_SIZE, count - first), slots[instruction->result],
                        slots[operands[0]], slots[operands[1]], slots[operands[2]]);
    }
  }
}

double program_get_cost(const Program *program) { return program->cost; }
