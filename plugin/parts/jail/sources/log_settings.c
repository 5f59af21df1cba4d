// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/log_settings.h"

#include "core/text.h"
#include "core/tree.h"
#include "libweirlog/weirlog.h"

#include <grp.h>

bool weir_parse_group(const char *text, gid_t *group)
{
    const struct group *entry = getgrnam(text);
    int64_t number;

    if (entry)
        number = entry->gr_gid;
    else if (!weir_parse_number(text, 0, WEIRLOG_NO_GROUP - 1, &number))
        return false;
    *group = number;
    return true;
}

int weir_shared_group(const struct weir_node *node, gid_t *group, struct weir_error *error)
{
    *group = WEIRLOG_NO_GROUP;
    if (!node || node->kind == WEIR_NODE_EMPTY)
        return 0;
    if (!node->value || !weir_parse_group(node->value, group))
        return weir_node_expected(node, error, "a group of this machine, by name or number");
    return 0;
}

int weir_shared_path(const struct weir_node *node, const char **path, struct weir_error *error)
{
    if (!node || node->kind == WEIR_NODE_EMPTY)
        return 0;
    if (!node->value || node->value[0] != '/')
        return weir_node_expected(node, error, "an absolute path");
    *path = node->value;
    return 0;
}
