/* SPDX-License-Identifier: GPL-2.0-only */
/* Why a part is not as it should be: a text for people, and a code for programs such as the
 * doctor. docs/reference/commands.md lists the codes. */
#pragma once

#include "core/text.h"

struct weir_reason {
    const char *code; /* NULL if nothing is amiss */
    struct weir_error error;
};

#define weir_reason_set(reason, name, ...)                                                         \
    ((reason)->code = (name), (void)weir_fail(&(reason)->error, EIO, __VA_ARGS__))

/* Sets "reason" and "reason_code", to null for an empty text. Returns the status. */
static inline json_t *weir_reason_put(json_t *status, const char *code, const char *text)
{
    json_object_set_new(status, "reason", weir_json_text(text));
    json_object_set_new(status, "reason_code", weir_json_text(*text ? code : NULL));
    return status;
}
