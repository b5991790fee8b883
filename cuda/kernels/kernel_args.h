// Definitions that the parameters of all kernels share.
#pragma once

#include "network/layer.h"

// The host never dereferences a pointer to the working precision, and so need not know it.
#if !defined(REAL_BITS)
typedef void Working;
#elif REAL_BITS == 32
typedef float Working;
#else
typedef double Working;
#endif

// The block size of a kernel that states no other.
enum { BLOCK_THREADS = 256 };
