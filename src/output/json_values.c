#include "output/json_values.h"

#include <glib.h>
#include <math.h>

json_t *json_create_number(double value) { return isfinite(value) ? json_real(value) : json_null(); }

json_t *json_create_string(const char *text) {
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  return json_string(valid);
}

void json_set_number(json_t *object, const char *key, double value) {
  json_object_set_new(object, key, json_create_number(value));
}

double json_to_number(const json_t *value) { return json_is_number(value) ? json_number_value(value) : NAN; }

double json_get_number(const json_t *object, const char *key) { return json_to_number(json_object_get(object, key)); }

const char *json_get_string(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}
