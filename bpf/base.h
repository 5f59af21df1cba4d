/* SPDX-License-Identifier: GPL-2.0-only */
/* What the headers shared by the kernel programs and user space build on. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define WEIR_INLINE static inline __attribute__((always_inline, unused))

#define WEIR_READ(x) (*(const volatile __typeof__(x) *)&(x))
#define WEIR_WRITE(x, value) (*(volatile __typeof__(x) *)&(x) = (value))

#ifdef __bpf__
/* The BPF back end would split a memcpy of unknown alignment into single bytes. */
#define WEIR_LOAD(type, at) (*(const type *)(at))
#else
#define WEIR_LOAD(type, at)                                                                        \
    ({                                                                                             \
        type loaded_;                                                                              \
        __builtin_memcpy(&loaded_, at, sizeof(loaded_));                                           \
        loaded_;                                                                                   \
    })
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "weir supports little-endian machines only"
#endif

WEIR_INLINE __u32 weir_be16(const __u8 *at)
{
    return __builtin_bswap16(WEIR_LOAD(__u16, at));
}

WEIR_INLINE __u32 weir_be32(const __u8 *at)
{
    return __builtin_bswap32(WEIR_LOAD(__u32, at));
}

/* a <= b for counters that wrap, such as TCP sequence numbers. */
WEIR_INLINE bool weir_leq(__u32 a, __u32 b)
{
    return (__s32)(a - b) <= 0;
}
