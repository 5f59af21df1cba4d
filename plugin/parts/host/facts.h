/* SPDX-License-Identifier: GPL-2.0-only */
/* A profile's facts in user space: their states, their words and their records. */
#pragma once

#include "bpf/host/facts.h"
#include "core/util.h"

#include <jansson.h>

/* With this process's secret seed, which the kernel's programs are given too. */
uint64_t weir_host_text_hash(const char *text, size_t length);

/* The folders that are no tree, since they hold what belongs to many programs. */
extern const char *const weir_host_shared_folders[WEIR_HOST_SHARED_FOLDERS];

/* Whether it has this very fact. */
bool weir_host_facts_have(const struct weir_host_facts *facts, const struct weir_host_fact *fact);

/* False if there is no room. */
bool weir_host_facts_add(struct weir_host_facts *facts, const struct weir_host_fact *fact);

/* Copies out the fact at *at, which starts as 0, and moves on. False at the end. */
bool weir_host_facts_next(const struct weir_host_facts *facts, uint32_t *at,
                          struct weir_host_fact *fact);

/* Tasks may be running during these two. */
void weir_host_facts_clear(struct weir_host_facts *facts);
void weir_host_facts_copy(struct weir_host_facts *facts, const struct weir_host_facts *from);

/* Moves the stages that are in one state to another, and returns whether there was one. */
bool weir_host_facts_shift(struct weir_host_facts *facts, uint32_t from, uint32_t to);

/* Counts watched time, and makes normal the stages that have waited. */
void weir_host_facts_wait(struct weir_host_facts *facts, bool reads, uint64_t passed_ms,
                          uint64_t wait_ms);

/* "unseen", "training" or "normal". */
const char *weir_host_fact_state_name(uint32_t state);
const char *weir_host_fact_kind_name(uint32_t kind);

/* Such as "connects to TCP port 443 at a public address". */
json_t *weir_host_fact_words(const struct weir_host_fact *fact);

json_t *weir_host_fact_write(const struct weir_host_fact *fact);
bool weir_host_fact_read(struct weir_host_fact *fact, const json_t *record);
