/* SPDX-License-Identifier: GPL-2.0-only */
/* The files in run-dir that pause the offload. Only root can put them there. A plugin looks at its
 * start, once a second, and before it tells its status. */
#pragma once

/* Pauses by being there. */
#define WEIR_PAUSE_FILE "offload.paused"

/* Pauses while `weir offload measure` holds a write lock on this byte, so never past its end. */
#define WEIR_MEASURE_FILE "offload.measure"
#define WEIR_MEASURE_PAUSED_BYTE 1
