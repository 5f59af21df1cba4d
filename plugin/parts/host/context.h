/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields that say which program and process an alert or an answer is about. */
#pragma once

#include "bpf/host/host.h"

#include <jansson.h>
#include <sys/types.h>

json_t *weir_host_describe_key(const struct weir_host_key *key);
json_t *weir_host_user_name(uid_t uid);
json_t *weir_host_describe_time(time_t time);

/* Its ids, arguments, parents, cgroup, unit and container. */
json_t *weir_host_describe_process(const struct weir_host_event *event);

/* A new fact, and the path or address that showed it. */
json_t *weir_host_describe_act(const struct weir_host_event *event);
