/* SPDX-License-Identifier: GPL-2.0-only */
/* The offload is paused while run-dir holds this file, which only root can put there. A plugin
 * looks for it at its start, once a second, and before it tells its status. */
#pragma once

#define WEIR_PAUSE_FILE "offload.paused"
