/* SPDX-License-Identifier: GPL-2.0-only */
/* The signature ids of weir's own alerts. */
#pragma once

/* Where each part's sids begin, counted from weir.eve.sid-base. */
enum weir_sid {
    WEIR_SID_BAN = 0,
    WEIR_SID_JAIL = 100,
    WEIR_SID_HOST = 200,
    WEIR_SIDS = 300, /* how many they take up */
};
