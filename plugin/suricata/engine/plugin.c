// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/plugin.h"

struct weir_plugin weir_plugin;
