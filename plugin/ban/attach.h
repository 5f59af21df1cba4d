/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts the ban program on interfaces. Each attachment has an entry in the folder of the pins. */
#pragma once

#include "ban/maps.h"
#include "ban/settings.h"
#include "ban/survey.h"

/* Attaches the maps' program, or puts it in the place of an older one of ours. */
int weir_ban_attach(const struct weir_maps *maps, const char *folder, unsigned int ifindex,
                    enum weir_ban_attach how, struct weir_error *error);

/* "xdp-native", "xdp-generic" or "tc". NULL if the maps' program is not on the interface. */
const char *weir_ban_attached(const struct weir_maps *maps, const char *folder,
                              unsigned int ifindex);

/* Adds the interfaces that have an entry. False if memory ran out. */
bool weir_ban_attachments(const char *folder, struct weir_indexes *indexes);

/* Also finds a tc filter of ours that has outlived its entry. */
int weir_ban_detach(const char *folder, unsigned int ifindex, struct weir_error *error);
int weir_ban_detach_all(const char *folder, struct weir_error *error);
