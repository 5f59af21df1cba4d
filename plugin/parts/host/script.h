/* SPDX-License-Identifier: GPL-2.0-only */
/* Works out which script a process runs, when its start was not seen. */
#pragma once

#include "bpf/host/host.h"
#include "core/util.h"

/* The name may be relative to the process's folder. interpreters is the map of their names. */
bool weir_host_script_of(pid_t pid, int interpreters, char script[WEIR_HOST_PATH]);
