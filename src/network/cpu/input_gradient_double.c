#define REAL_BITS 64
#define BACKEND input_gradient_backend_double
#include "network/cpu/input_gradient.h"
