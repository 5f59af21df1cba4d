/* SPDX-License-Identifier: GPL-2.0-only */
/* What the fuzz targets share. docs/internals/fuzzing.md lists them. */
#pragma once

#include "core/tree.h"

#include <jansson.h>
#include <string.h>

/* All of a target's files are in this folder. The name is the same on every machine. */
#define SCRATCH "/proc/self/fd/200"
#define SCRATCH_FD 200
#define NOW 1930842245 /* what every clock says: 2031-03-09 17:04:05 UTC */

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
_Noreturn void fail(const char *file, int line, const char *condition);

/* What is left of the fuzzer's bytes. */
struct input {
    const char *at;
    size_t size;
};

typedef void fuzz_target(struct input input);
void add_target(const char *name, fuzz_target *target);

#define TARGET(name)                                                                               \
    static fuzz_target fuzz_##name;                                                                \
    __attribute__((constructor)) static void add_##name##_target(void)                             \
    {                                                                                              \
        add_target(#name, fuzz_##name);                                                            \
    }                                                                                              \
    static void fuzz_##name(struct input input)

/* Each of these takes less where the input ends, and the first two fill up with zeros. */
void take_into(struct input *input, void *to, size_t size);
uint64_t take_number(struct input *input, size_t size);
struct input take_bytes(struct input *input, size_t size);
struct input take_until(struct input *input, const char *separator);

/* To be freed. The copy has the exact size, so that a read past its end is noticed. */
char *copy_of(struct input input);
char *text_of(struct input input);

void write_file(const char *path, struct input content);

/* Of YAML that must be right. */
struct weir_node *tree_of(const char *text);

/* Empty unless the object has such a string. */
const char *text_in(const json_t *object, const char *key);

bool is_utf8(const char *text, size_t size);
