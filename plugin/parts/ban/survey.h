/* SPDX-License-Identifier: GPL-2.0-only */
/* What bans must know of this host's network. */
#pragma once

#include "core/prefix_set.h"
#include "parts/ban/forwarding.h"

struct weir_indexes {
    unsigned int *items;
    size_t count, room;
};

struct weir_survey {
    struct weir_prefix_set own, gateways, resolvers;
    struct weir_indexes uplinks; /* interfaces that hold a default route */
    struct weir_links links;
    struct weir_forwarding forwarding;
    const char *config; /* settings that may be Suricata's too, or NULL */
    int watch;          /* readable when links, addresses or routes have changed */
    bool taken, short_of_memory;
    double resolvers_read_at;
};

/* Begin with watch at -1. Returns 1 if links, addresses or routes may have changed. */
int weir_survey_refresh(struct weir_survey *survey, struct weir_error *error);
void weir_survey_free(struct weir_survey *survey);

bool weir_indexes_have(const struct weir_indexes *indexes, unsigned int index);
