#define REAL_BITS 32
#define BACKEND input_gradient_backend_single
#include "network/cpu/input_gradient.h"
