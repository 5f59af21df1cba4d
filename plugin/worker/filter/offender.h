/* SPDX-License-Identifier: GPL-2.0-only */
/* Extracts the offender's address, id and user from a match's captures. */
#pragma once

#include "worker/filter/tags.h"

#define WEIR_MAX_ID 255

struct weir_offender_texts {
    char id[WEIR_MAX_ID], user[WEIR_MAX_ID];
};

/* Fills the failure's address, id and user. The captures must name an offender. */
void weir_offender_read(const struct weir_captures *captures, struct weir_offender_texts *texts,
                        struct weir_failure *failure);
