// Conversions between JSON values and C values. JSON has no NaN or infinity, so those are stored as null.
#pragma once

#include <jansson.h>

json_t *json_create_number(double value);
// Replaces invalid UTF-8, such as the end of a message that was truncated to fit a buffer.
json_t *json_create_string(const char *text);
void json_set_number(json_t *object, const char *key, double value);

// NaN unless `value` is a number.
double json_to_number(const json_t *value);
double json_get_number(const json_t *object, const char *key);
// "" unless the member is a string.
const char *json_get_string(const json_t *object, const char *key);
