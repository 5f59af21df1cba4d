/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts the ban program on interfaces. Each attachment has an entry in the folder of the pins. */
#pragma once

#include "parts/ban/host_network.h"
#include "parts/ban/kernel/maps.h"
#include "parts/ban/settings.h"

/* Puts the maps' program at a hook where it blocks, in the place of any older one of ours. */
int weir_ban_attach(const struct weir_maps *maps, const char *folder, const struct weir_link *link,
                    enum weir_ban_attach how, struct weir_error *error);

/* Names the hook "xdp-native", "xdp-generic", "tc" or "none". Fails unless it blocks there. */
int weir_ban_attached(const struct weir_maps *maps, const char *folder,
                      const struct weir_link *link, const char **hook, struct weir_error *error);

/* Whether another tcx program has gone before ours, of which the kernel sends no notice. */
bool weir_ban_is_preempted(const struct weir_maps *maps, const char *folder, unsigned int ifindex);

/* Adds the interfaces that have an entry. False if memory ran out. */
bool weir_ban_attachments(const char *folder, struct weir_indexes *indexes);

/* Also finds a tc filter of ours that has outlived its entry. */
int weir_ban_detach(const char *folder, unsigned int ifindex, struct weir_error *error);
int weir_ban_detach_all(const char *folder, struct weir_error *error);
