// Expands Faà di Bruno's formula as a sum over the set partitions of the directions of each derivative.
#include "network/jet.h"

#include <glib.h>
#include <string.h>

static bool derivative_is_equal(const PartialDerivative *a, const PartialDerivative *b) {
  return a->order == b->order && a->coefficient == b->coefficient &&
         memcmp(a->directions, b->directions, a->order * sizeof *a->directions) == 0;
}

bool operator_is_equal(DifferentialOperator a, DifferentialOperator b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++)
    if (!derivative_is_equal(&a.derivatives[i], &b.derivatives[i])) return false;
  return true;
}

int jet_find_channel(const Jet *jet, DifferentialOperator target) {
  for (int channel = 0; channel < jet->channel_count; channel++)
    if (operator_is_equal(jet->channels[channel], target)) return channel;
  return -1;
}

static int add_channel(Jet *jet, DifferentialOperator target) {
  const int existing = jet_find_channel(jet, target);
  if (existing >= 0) return existing;
  jet->channels = g_renew(DifferentialOperator, jet->channels, jet->channel_count + 1);
  jet->channels[jet->channel_count] =
      (DifferentialOperator){target.count, g_memdup2(target.derivatives, target.count * sizeof(PartialDerivative))};
  return jet->channel_count++;
}

static void add_term(Jet *jet, JetTerm term) {
  for (int i = jet->term_count - 1; i >= 0 && jet->terms[i].channel == term.channel; i--) {
    JetTerm *existing = &jet->terms[i];
    if (existing->factor_count == term.factor_count &&
        memcmp(existing->factors, term.factors, sizeof term.factors) == 0) {
      existing->coefficient += term.coefficient;
      return;
    }
  }
  jet->terms = g_renew(JetTerm, jet->terms, jet->term_count + 1);
  jet->terms[jet->term_count++] = term;
}

static int compare_integers(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

// Adds the term of one partition of the directions of `derivative`: direction i belongs to factor parts[i].
static void add_partition(Jet *jet, int channel, const PartialDerivative *derivative, const int *parts,
                          int part_count) {
  JetTerm term = {.channel = channel, .factor_count = part_count, .coefficient = derivative->coefficient};
  for (int part = 0; part < part_count; part++) {
    PartialDerivative factor = {.coefficient = 1};
    for (int i = 0; i < derivative->order; i++)
      if (parts[i] == part) factor.directions[factor.order++] = derivative->directions[i];
    term.factors[part] = add_channel(jet, (DifferentialOperator){1, &factor});
  }
  qsort(term.factors, part_count, sizeof *term.factors, compare_integers);
  add_term(jet, term);
}

// Enumerates the partitions recursively: direction `assigned_count` joins an existing part or starts a new one.
static void add_partitions(Jet *jet, int channel, const PartialDerivative *derivative, int *parts, int assigned_count,
                           int part_count) {
  if (assigned_count >= MIN(derivative->order, JET_MAX_ORDER)) {
    if (part_count > 1) add_partition(jet, channel, derivative, parts, part_count);
    return;
  }
  for (int part = 0; part <= part_count; part++) {
    parts[assigned_count] = part;
    add_partitions(jet, channel, derivative, parts, assigned_count + 1, MAX(part_count, part + 1));
  }
}

Jet *jet_create(int operator_count, const DifferentialOperator *operators) {
  Jet *jet = g_new0(Jet, 1);
  add_channel(jet, (DifferentialOperator){1, &(PartialDerivative){.coefficient = 1}});
  for (int i = 0; i < operator_count; i++) add_channel(jet, operators[i]);
  // The factors of a channel's terms are appended as new channels, which this loop expands later.
  for (int channel = 1; channel < jet->channel_count; channel++) {
    const DifferentialOperator channel_operator = jet->channels[channel];
    for (int i = 0; i < channel_operator.count; i++) {
      int parts[JET_MAX_ORDER];
      add_partitions(jet, channel, &channel_operator.derivatives[i], parts, 0, 0);
      jet->order = MAX(jet->order, channel_operator.derivatives[i].order);
    }
  }
  return jet;
}

void jet_destroy(Jet *jet) {
  if (!jet) return;
  for (int channel = 0; channel < jet->channel_count; channel++) g_free(jet->channels[channel].derivatives);
  g_free(jet->channels);
  g_free(jet->terms);
  g_free(jet);
}
