/* SPDX-License-Identifier: GPL-2.0-only */
/* Every place at which weir enters Suricata. */
#pragma once

#include "core/util.h"

/* While Suricata loads its plugins. */
void weir_register(void);
