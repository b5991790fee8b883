// One operation of a LevelSchedule. Its operands and its result are slots: indices into one array of values.
#pragma once

enum { SCHEDULED_TERM_COUNT = 3 };

// A nonnegative `kind` is an Operation on the first three operands. A negative one is the sum of products
// ± x₀ x₁ ± x₂ x₃ ± x₄ x₅, in which bit i of `~kind` negates term i.
typedef struct {
  alignas(16) int kind;
  int result;
  int operands[2 * SCHEDULED_TERM_COUNT];
} ScheduledOp;
