/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads JSON as Go does, in which the runtimes are written: keys match in any case, null is the
 * same as absent, and numbers may take all 64 bits.
 */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* The first error stays, and later reads go on with empty values. */
struct weir_seccomp_reader {
    struct weir_error *error;
    int result;
    char place[64];  /* of the object being read, as in "syscalls[3].args[0]." */
    json_t *ignored; /* an object, whose keys are the unknown keys that were found */
};

/* Returns NULL on failure. */
json_t *weir_seccomp_json_parse(const char *text, struct weir_error *error);

/* Fails with the text "PLACE.KEY: ...". */
void weir_seccomp_json_fail(struct weir_seccomp_reader *reader, const char *key, const char *format,
                            ...) __attribute__((format(printf, 3, 4)));

/* Notes the object's keys that are not among the known ones, which NULL ends. */
void weir_seccomp_json_expect(struct weir_seccomp_reader *reader, const json_t *object,
                              const char *const *known);

/* These return NULL for a member that is absent or of another type. */
const json_t *weir_seccomp_json_get(struct weir_seccomp_reader *reader, const json_t *object,
                                    const char *key, json_type type);
const json_t *weir_seccomp_json_list(struct weir_seccomp_reader *reader, const json_t *object,
                                     const char *key, json_type item_type);

/* "" if absent. */
const char *weir_seccomp_json_text(struct weir_seccomp_reader *reader, const json_t *object,
                                   const char *key);

uint64_t weir_seccomp_json_number(struct weir_seccomp_reader *reader, const json_t *object,
                                  const char *key, uint64_t absent, uint64_t highest);
