// The restricted Damerau-Levenshtein (optimal string alignment) distance between names.
#include "base/suggest.h"

#include <glib.h>
#include <string.h>

constexpr int MAX_LENGTH = 64;

// An insertion, deletion, substitution or transposition of adjacent characters costs 1. Case is ignored.
static int compute_edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int distance[MAX_LENGTH + 1][MAX_LENGTH + 1] = {};
  for (int i = 0; i <= a_length; i++) distance[i][0] = i;
  for (int j = 0; j <= b_length; j++) distance[0][j] = j;
  for (int i = 1; i <= a_length; i++) {
    for (int j = 1; j <= b_length; j++) {
      int substitution = distance[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
      int best = MIN(substitution, 1 + MIN(distance[i - 1][j], distance[i][j - 1]));
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) best = MIN(best, distance[i - 2][j - 2] + 1);
      distance[i][j] = best;
    }
  }
  return distance[a_length][b_length];
}

const char *suggest_name(const char *word, const char *const *names) {
  if (strlen(word) > MAX_LENGTH) return nullptr;
  int length = (int)strlen(word);
  // One edit for every three characters, and at most 3. A one-letter word may differ only in case.
  int max_distance = MIN((length + 1) / 3, 3);
  const char *nearest = nullptr;
  for (; *names; names++) {
    if (strlen(*names) > MAX_LENGTH) continue;
    int distance = compute_edit_distance(word, length, *names, (int)strlen(*names));
    if (distance > max_distance) continue;
    nearest = *names;
    max_distance = distance - 1;
  }
  return nearest;
}
