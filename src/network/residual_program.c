#include "network/residual_program.h"

void residual_program_destroy(ResidualProgram *program) {
  if (!program) return;
  for (int i = 0; i < (int)program->uses->len; i++) {
    jet_destroy(residual_program_get_use(program, i)->jet);
    g_free(residual_program_get_use(program, i)->spans);
  }
  g_array_unref(program->uses);
  program_destroy(program->data);
  program_destroy(program->residuals);
  program_destroy(program->linearisation);
  g_free(program->partial_indices);
  g_free(program);
}

bool residual_program_is_first_use(const ResidualProgram *program, int index) {
  const NetworkUse *use = residual_program_get_use(program, index);
  for (int i = 0; i < index; i++)
    if (residual_program_get_use(program, i)->network == use->network) return false;
  return use->weight_offset >= 0;
}

bool residual_program_uses_all_networks(const ResidualProgram *program) {
  int weight_count = 0;
  for (int i = 0; i < (int)program->uses->len; i++)
    if (residual_program_is_first_use(program, i))
      weight_count += network_get_weight_count(residual_program_get_use(program, i)->network);
  return weight_count == program->trained_weight_count;
}
