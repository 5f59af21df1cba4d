/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells whether this Suricata's structures are those that the plugin was built with. */
#pragma once

#include "core/util.h"

int weir_check_layout(struct weir_error *error);
