// SPDX-License-Identifier: GPL-2.0-only
#include "parts/fleet/settings.h"

#include "parts/ban/fail2ban.h"

#include <string.h>

static int read_jails(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    struct weir_fleet_jails *jails = value;

    *jails = (struct weir_fleet_jails){.all = node->value && !strcmp(node->value, "all")};
    if (node->value &&
        (jails->all || !strcmp(node->value, "none") || weir_parse_bool(node->value, &jails->all)))
        return 0;
    return weir_field_texts(node, field, (void *)&jails->names, error);
}

bool weir_fleet_jails_have(const struct weir_fleet_jails *jails, const char *name)
{
    for (size_t i = 0; i < weir_node_count(jails->names); i++) {
        if (weir_ban_jail_is_part_of(name, weir_node_item(jails->names, i)->value))
            return true;
    }
    return jails->all;
}

static int read_name(const struct weir_node *node, const struct weir_field *field, void *value,
                     struct weir_error *error)
{
    if (!weir_ban_is_name(node->value))
        return weir_node_expected(node, error, "1 to 127 bytes of printable UTF-8");
    return weir_field_text(node, field, value, error);
}

/* The value is not shown, since a URL may hold a password. */
static int read_address(const struct weir_node *node, const struct weir_field *field, void *value,
                        struct weir_error *error)
{
    if (!weir_ban_is_name(node->value) || strpbrk(node->value, "/@ "))
        return weir_node_fail(node, error, "must be HOST or HOST:PORT, and not a URL");
    return weir_field_text(node, field, value, error);
}

#define AT(member) offsetof(struct weir_fleet_settings, member)

static const struct weir_field fields[] = {
    {"redis", read_address, AT(redis), 0, 0},
    {"user", weir_field_text, AT(user), 0, 0},
    {"password-file", weir_field_text, AT(password_file), 0, 0},
    {"tls", weir_field_bool, AT(tls), 0, 0},
    {"ca-file", weir_field_text, AT(ca_file), 0, 0},
    {"cert-file", weir_field_text, AT(cert_file), 0, 0},
    {"key-file", weir_field_text, AT(key_file), 0, 0},
    {"prefix", read_name, AT(prefix), 0, 0},
    {"node", read_name, AT(node), 0, 0},
    {"publish", read_jails, AT(publish), 0, 0},
    {"follow", read_jails, AT(follow), 0, 0},
    {"max-bans", weir_field_number, AT(max_bans), 0, 1 << 25},
    {"widest-ipv4", weir_field_number, AT(widest_ipv4), 8, 32},
    {"widest-ipv6", weir_field_number, AT(widest_ipv6), 32, 128},
    {"stream-length", weir_field_number, AT(stream_length), 1, 10000000},
};

int weir_fleet_settings_read(const struct weir_node *section, struct weir_fleet_settings *settings,
                             struct weir_error *error)
{
    *settings = (struct weir_fleet_settings){
        .prefix = "weir",
        .node = settings->host_name,
        .follow.all = true,
        .max_bans = 250000,
        .widest_ipv4 = 24,
        .widest_ipv6 = 48,
        .stream_length = 10000,
    };
    gethostname(settings->host_name, sizeof(settings->host_name));

    int result = weir_node_read(section, fields, WEIR_COUNT(fields), settings, error);

    if (result < 0 || !weir_node_count(section))
        return result;
    if (!settings->redis)
        return weir_node_fail(section, error, "needs redis: HOST:PORT");
    if (!weir_ban_is_name(settings->node))
        return weir_node_fail(section, error, "needs node, since this host has no name");
    if (settings->user && !settings->password_file)
        return weir_node_fail(section, error, "has a user, but no password-file");
    if (!settings->tls && (settings->ca_file || settings->cert_file || settings->key_file))
        return weir_node_fail(section, error, "has files for TLS, but not tls: yes");
    return 1;
}
