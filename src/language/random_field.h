// The built-in function random(seed, length): an approximately Gaussian random field, by random Fourier features.
#pragma once

#include "language/value_operations.h"

PrimitiveFunction call_random;
