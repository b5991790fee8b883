// Qualifiers for mathematics that both GCC and NVRTC compile. A file that includes this one stays within the subset
// common to C and CUDA C++, and includes no standard header itself.
#pragma once

#ifdef __CUDACC_RTC__
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INFINITY __longlong_as_double(0x7ff0000000000000LL)
#define NAN __longlong_as_double(0x7ff8000000000000LL)
#define M_LN2 0x1.62e42fefa39efp-1
#define M_LOG2E 0x1.71547652b82fep+0
#define M_PI_4 0x1.921fb54442d18p-1
#else
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#endif

// A POINTWISE function leaves inlining to the compiler.
// An INLINE_FUNCTION takes its sizes and kinds as arguments, and is specialised by being inlined where those are
// constants.
#if defined(__CUDACC__)
#define POINTWISE static __device__ inline
#define INLINE_FUNCTION static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_16 _Pragma("unroll 16")
#define NOT_UNROLLED _Pragma("unroll 1")
// Threads read what others wrote, so nothing may go through the cache for read-only data.
#define restrict
#elif !defined(INLINE_FUNCTION)
#define POINTWISE static inline
#define INLINE_FUNCTION static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#define UNROLLED_BY_16
#define NOT_UNROLLED
#endif

// For loops over the channels or terms of a jet. A GPU kernel that keeps jets in registers defines it as UNROLLED.
#ifndef JET_LOOP
#define JET_LOOP
#endif
