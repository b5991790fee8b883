// Reads text files and numbers, and normalises the encodings and line endings of editors and spreadsheets.
#pragma once

#include "base/error.h"

constexpr int MAX_INPUT_MEGABYTES = 16;   // for an -opt file
constexpr int MAX_DATA_MEGABYTES = 1000;  // for a CSV file or a mesh

// Fails if the file exists and is larger than `max_megabytes`.
[[nodiscard]] bool file_check_size(const char *path, int max_megabytes, Error *error);

// The contents as valid UTF-8 without a byte-order mark, with '\n' after every line; or null. The caller frees them.
[[nodiscard]] char *text_read_file(const char *path, int max_megabytes, Error *error);

// Returns whether `text` is one finite number, apart from surrounding spaces.
[[nodiscard]] bool text_parse_number(const char *text, double *value);

// The items of a comma-separated list, without surrounding spaces. A trailing comma is allowed.
GStrv text_split_list(const char *text);
