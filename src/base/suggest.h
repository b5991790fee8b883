// Spelling suggestions for unknown names.
#pragma once

// Returns the entry of `names` (terminated by nullptr) with the smallest edit distance to `word`, the first if there is
// a tie, or nullptr if none is close enough to be a likely typo.
const char *suggest_name(const char *word, const char *const *names);
