#define REAL_BITS 32
#define BACKEND propagator_backend_single
#include "network/cpu/propagation.h"
