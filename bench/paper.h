/* SPDX-License-Identifier: GPL-2.0-only */
/* The automaton of Wang and Chang (2022), as a baseline: a full row for each state. */
#pragma once

#include <linux/types.h>

#define PAPER_STATES 32768
#define PAPER_HEADERS 42
#define PAPER_PAYLOAD 1440

struct paper_state {
    __u32 next[256];
    __u32 accepts;
};
