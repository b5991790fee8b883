#include "base/error.h"

bool error_set(Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return false;
}
