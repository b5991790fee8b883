#include "expr/schedule.h"

#include "expr/instructions.h"

constexpr int NO_INDEX = -1;
// The first two values of every schedule.
enum { VALUE_ZERO, VALUE_ONE };

// ± left · right, where both are indices of values.
typedef struct {
  int left, right;
  bool is_negative;
} ProductTerm;

// A value in static single assignment form: an input, a constant, or the result of `op`, whose operands index values.
typedef struct {
  ScheduledOp op;
  int operand_count;
  int level;       // 0 for inputs and constants
  int slot;        // or NO_INDEX
  int last_level;  // at which it is an operand
} ScheduledValue;

// What a slot of the program holds: a value, or the terms of a sum that its only user will extend.
typedef struct {
  int value;
  GArray *terms;  // of ProductTerm, or nullptr
} SlotContents;

typedef struct {
  const Program *program;
  const int *input_slots;
  int first_free_slot;
  TableLocator tables;
  GArray *values;  // of ScheduledValue
  GArray *initial_values;
  SlotContents *contents;  // [program slot]
} Scheduler;

static const Instruction *get_instruction(const Program *program, guint index) {
  return &g_array_index(program->instructions, Instruction, index);
}

static ScheduledValue *get_value(const Scheduler *scheduler, int index) {
  return &g_array_index(scheduler->values, ScheduledValue, index);
}

// Values

static int append_value(Scheduler *scheduler, ScheduledValue value) {
  for (int k = 0; k < value.operand_count; k++)
    value.level = MAX(value.level, get_value(scheduler, value.op.operands[k])->level + 1);
  for (int k = 0; k < value.operand_count; k++) {
    ScheduledValue *operand = get_value(scheduler, value.op.operands[k]);
    operand->last_level = MAX(operand->last_level, value.level);
  }
  return (int)g_array_append_val(scheduler->values, value)->len - 1;
}

static int append_slot(Scheduler *scheduler, double initial_value) {
  return scheduler->first_free_slot + (int)g_array_append_val(scheduler->initial_values, initial_value)->len - 1;
}

static int append_constant(Scheduler *scheduler, double constant) {
  return append_value(scheduler, (ScheduledValue){.slot = append_slot(scheduler, constant)});
}

// Missing terms are −0, which leaves every sum unchanged, the sign of a zero included.
static int append_products(Scheduler *scheduler, int term_count, const ProductTerm *terms) {
  ScheduledValue value = {.op.kind = ~0, .operand_count = 2 * SCHEDULED_TERM_COUNT, .slot = NO_INDEX};
  for (int i = 0; i < SCHEDULED_TERM_COUNT; i++) {
    const ProductTerm term = i < term_count ? terms[i] : (ProductTerm){VALUE_ZERO, VALUE_ONE, true};
    value.op.operands[2 * i] = term.left, value.op.operands[2 * i + 1] = term.right;
    value.op.kind ^= term.is_negative << i;
  }
  return append_value(scheduler, value);
}

// Sums neighbouring terms until one is left, so a short sum keeps the order of its additions. Overwrites `terms`.
static int append_sum_tree(Scheduler *scheduler, int term_count, ProductTerm *terms) {
  if (term_count <= SCHEDULED_TERM_COUNT) return append_products(scheduler, term_count, terms);
  int group_count = 0;
  for (int first = 0; first < term_count; first += SCHEDULED_TERM_COUNT) {
    const int count = MIN(SCHEDULED_TERM_COUNT, term_count - first);
    terms[group_count++] =
        count == 1 ? terms[first] : (ProductTerm){append_products(scheduler, count, terms + first), VALUE_ONE, false};
  }
  return append_sum_tree(scheduler, group_count, terms);
}

// Returns the value in a slot of the program. A slot past the inputs that no instruction has written is a constant.
static int resolve_slot(Scheduler *scheduler, int slot) {
  SlotContents *contents = &scheduler->contents[slot];
  g_autoptr(GArray) terms = g_steal_pointer(&contents->terms);
  if (terms)
    contents->value = append_sum_tree(scheduler, (int)terms->len, &g_array_index(terms, ProductTerm, 0));
  else if (contents->value == NO_INDEX && slot < scheduler->program->input_count)
    contents->value = append_value(scheduler, (ScheduledValue){.slot = scheduler->input_slots[slot]});
  else if (contents->value == NO_INDEX)
    contents->value = append_constant(scheduler, *scheduler->program->slots[slot]);
  return contents->value;
}

// Instructions

static guint count_pending_terms(const Scheduler *scheduler, int slot) {
  return scheduler->contents[slot].terms ? scheduler->contents[slot].terms->len : 0;
}

// Returns the terms of ± the contents of `slot`, followed by `term`.
static GArray *extend_sum(Scheduler *scheduler, int slot, bool is_negative, ProductTerm term) {
  GArray *terms = is_negative ? nullptr : g_steal_pointer(&scheduler->contents[slot].terms);
  if (!terms) {
    const ProductTerm first = {resolve_slot(scheduler, slot), VALUE_ONE, is_negative};
    terms = g_array_append_val(g_array_new(FALSE, FALSE, sizeof first), first);
  }
  return g_array_append_val(terms, term);
}

// Returns the terms of an addition, or nullptr for any other instruction.
static GArray *collect_terms(Scheduler *scheduler, const Instruction *instruction) {
  const int kind = instruction->kernel, *operands = instruction->operands;
  if (kind == KERNEL_ADD || kind == KERNEL_SUBTRACT) {
    const bool swaps =
        kind == KERNEL_ADD && count_pending_terms(scheduler, operands[1]) > count_pending_terms(scheduler, operands[0]);
    const ProductTerm term = {resolve_slot(scheduler, operands[!swaps]), VALUE_ONE, kind == KERNEL_SUBTRACT};
    return extend_sum(scheduler, operands[swaps], false, term);
  }
  if (kind != KERNEL_PRODUCT_PLUS && kind != KERNEL_PRODUCT_MINUS && kind != KERNEL_MINUS_PRODUCT) return nullptr;
  const int left = resolve_slot(scheduler, operands[0]), right = resolve_slot(scheduler, operands[1]);
  return extend_sum(scheduler, operands[2], kind == KERNEL_PRODUCT_MINUS,
                    (ProductTerm){left, right, kind == KERNEL_MINUS_PRODUCT});
}

// The first operand of a table operation is the table's address, as a constant.
static int resolve_operand(Scheduler *scheduler, const Instruction *instruction, int operand) {
  const int slot = instruction->operands[operand];
  if (operand > 0 || (instruction->kernel != KERNEL_ENTRY && instruction->kernel != KERNEL_SEARCH))
    return resolve_slot(scheduler, slot);
  return append_constant(scheduler,
                         (double)scheduler->tables.locate(scheduler->tables.data, scheduler->program->slots[slot]));
}

// A multiplication that the program has not fused is rounded on its own here too.
static int append_operation(Scheduler *scheduler, const Instruction *instruction) {
  ScheduledValue value = {{.kind = instruction->kernel}, opcode_get_arity(instruction->kernel), .slot = NO_INDEX};
  for (int k = 0; k < value.operand_count; k++) value.op.operands[k] = resolve_operand(scheduler, instruction, k);
  if (value.op.kind == KERNEL_COPY) return value.op.operands[0];
  if (value.op.kind != KERNEL_MULTIPLY) return append_value(scheduler, value);
  return append_products(scheduler, 1, &(ProductTerm){value.op.operands[0], value.op.operands[1], false});
}

// Returns, for each instruction, how many later instructions or outputs use its result. The caller frees the array.
static int *count_uses(const Program *program) {
  int *use_counts = g_new(int, program->instructions->len);
  g_autofree int *slot_uses = g_new0(int, program->slot_count);
  for (int j = 0; j < program->output_count; j++) slot_uses[program->input_count + j] = 1;
  for (guint i = program->instructions->len; i-- > 0;) {
    const Instruction *instruction = get_instruction(program, i);
    use_counts[i] = slot_uses[instruction->result], slot_uses[instruction->result] = 0;
    for (int k = 0; k < opcode_get_arity(instruction->kernel); k++) slot_uses[instruction->operands[k]]++;
  }
  return use_counts;
}

static void convert_instructions(Scheduler *scheduler) {
  const Program *program = scheduler->program;
  g_autofree int *use_counts = count_uses(program);
  for (int slot = 0; slot < program->slot_count; slot++) scheduler->contents[slot] = (SlotContents){.value = NO_INDEX};
  for (guint i = 0; i < program->instructions->len; i++) {
    const Instruction *instruction = get_instruction(program, i);
    GArray *terms = collect_terms(scheduler, instruction);
    const int value = terms ? NO_INDEX : append_operation(scheduler, instruction);
    scheduler->contents[instruction->result] = (SlotContents){value, terms};
    if (use_counts[i] != 1) resolve_slot(scheduler, instruction->result);
  }
}

// An output that is an input, a constant or an earlier output is copied.
static void assign_outputs(Scheduler *scheduler, const int *output_slots) {
  for (int j = 0; j < scheduler->program->output_count; j++) {
    int value = resolve_slot(scheduler, scheduler->program->input_count + j);
    if (get_value(scheduler, value)->slot != NO_INDEX)
      value = append_products(scheduler, 1, &(ProductTerm){value, VALUE_ONE, false});
    get_value(scheduler, value)->slot = output_slots[j];
  }
}

// Slots

// Within a level, operations of one kind are adjacent, so that the threads of a warp take the same branch.
static int compare_values(gconstpointer left, gconstpointer right) {
  const ScheduledValue *a = *(ScheduledValue *const *)left, *b = *(ScheduledValue *const *)right;
  return a->level != b->level ? a->level - b->level : MAX(b->op.kind, -1) - MAX(a->op.kind, -1);
}

static GPtrArray *sort_operations(const Scheduler *scheduler) {
  GPtrArray *sorted = g_ptr_array_new();
  for (int i = 0; i < (int)scheduler->values->len; i++)
    if (get_value(scheduler, i)->level > 0) g_ptr_array_add(sorted, get_value(scheduler, i));
  g_ptr_array_sort(sorted, compare_values);
  return sorted;
}

// Linear scan: a temporary's slot is free again in the level after its last use. `free_slots` has a list per level.
static int allocate_temporary(Scheduler *scheduler, const ScheduledValue *value, GSList **free_slots) {
  GSList **available = &free_slots[value->level], **later = &free_slots[MAX(value->level, value->last_level) + 1];
  const int slot = *available ? GPOINTER_TO_INT((*available)->data) : append_slot(scheduler, 0);
  *available = g_slist_delete_link(*available, *available);
  *later = g_slist_prepend(*later, GINT_TO_POINTER(slot));
  return slot;
}

static void emit_operations(Scheduler *scheduler, LevelSchedule *schedule) {
  g_autoptr(GPtrArray) sorted = sort_operations(scheduler);
  g_autofree GSList **free_slots = g_new0(GSList *, sorted->len + 2);
  for (guint i = 0; i < sorted->len; i++) {
    ScheduledValue *value = sorted->pdata[i];
    if (value->level > (int)schedule->level_offsets->len) {
      g_array_append_val(schedule->level_offsets, i);
      free_slots[value->level] =
          g_slist_concat(free_slots[value->level], g_steal_pointer(&free_slots[value->level - 1]));
    }
    if (value->slot == NO_INDEX) value->slot = allocate_temporary(scheduler, value, free_slots);
    ScheduledOp op = {value->op.kind, value->slot, {}};
    for (int k = 0; k < 2 * SCHEDULED_TERM_COUNT; k++)
      op.operands[k] = get_value(scheduler, value->op.operands[k])->slot;
    g_array_append_val(schedule->operations, op);
  }
  g_array_append_val(schedule->level_offsets, sorted->len);
  for (guint level = 0; level < sorted->len + 2; level++) g_slist_free(free_slots[level]);
}

LevelSchedule level_schedule_create(const Program *program, const int *input_slots, const int *output_slots,
                                    int first_free_slot, TableLocator tables) {
  LevelSchedule schedule = {g_array_new(FALSE, FALSE, sizeof(ScheduledOp)), g_array_new(FALSE, FALSE, sizeof(int)),
                            g_array_new(FALSE, FALSE, sizeof(double))};
  g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(ScheduledValue));
  g_autofree SlotContents *contents = g_new(SlotContents, program->slot_count);
  Scheduler scheduler = {program, input_slots, first_free_slot, tables, values, schedule.initial_values, contents};
  append_constant(&scheduler, 0);
  append_constant(&scheduler, 1);
  convert_instructions(&scheduler);
  assign_outputs(&scheduler, output_slots);
  emit_operations(&scheduler, &schedule);
  return schedule;
}

void level_schedule_clear(LevelSchedule *schedule) {
  g_array_unref(schedule->operations);
  g_array_unref(schedule->level_offsets);
  g_array_unref(schedule->initial_values);
}
