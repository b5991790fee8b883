// The arrays that operations of KIND_TABLE read. table[0] is the length, and the entries follow. Tables are reference
// counted with g_rc_box_acquire.
#pragma once

#include "base/host_device.h"

POINTWISE int lookup_table_get_length(const double *table) { return (int)table[0]; }

// `index` counts from 0 and is clamped to the table.
POINTWISE double lookup_table_get_entry(const double *table, double index) {
  return table[index > 0 ? 1 + (int)(index < table[0] - 1 ? index : table[0] - 1) : 1];
}

// Binary search in an ascending table: returns i with entry i ≤ x < entry i + 1, clamped to the first and last
// interval. The second to last entry, which is the last knot of an interpolant, belongs to the interval below it.
POINTWISE double lookup_table_find_interval(const double *table, double x) {
  int low = 0, high = lookup_table_get_length(table) - 1;
  if (high > 1 && x == table[high]) return high - 2;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    if (x >= table[1 + middle])
      low = middle;
    else
      high = middle;
  }
  return low;
}
