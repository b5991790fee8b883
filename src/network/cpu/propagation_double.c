#define REAL_BITS 64
#define BACKEND propagator_backend_double
#include "network/cpu/propagation.h"
