// Level scheduling of a program for one point. The operations of a level are independent, so many threads can share
// them, and a schedule, unlike source text, needs no compilation. Chains of additions become balanced trees of sums of
// products (tree-height reduction), so a dot product of length n takes log₃ n levels.
#pragma once

#include "expr/codegen.h"
#include "expr/scheduled_op.h"

typedef struct {
  GArray *operations;      // of ScheduledOp, by level
  GArray *level_offsets;   // of int: the first operation of each level, and then the operation count
  GArray *initial_values;  // of double, for the slots from `first_free_slot` on: constants, and zeros for temporaries
} LevelSchedule;

// `input_slots` and `output_slots` have an entry for each input and output of the program. All are less than
// `first_free_slot`, and no output shares a slot with an input that the program reads.
LevelSchedule level_schedule_create(const Program *program, const int *input_slots, const int *output_slots,
                                    int first_free_slot, TableLocator tables);
void level_schedule_clear(LevelSchedule *schedule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LevelSchedule, level_schedule_clear)

static inline int level_schedule_count_levels(const LevelSchedule *schedule) {
  return (int)schedule->level_offsets->len - 1;
}
