// SPDX-License-Identifier: GPL-2.0-only
/* `weir doctor` is in plugin/cli/weir/doctor. It runs `weir doctor --facts` for what only weir's
 * own readers and libbpf can tell, and `--changes` for what a reload of the daemon would change.
 * That output is internal. */
#include "cli/cli.h"

#include "core/bpf.h"
#include "core/control.h"
#include "core/db/wal.h"
#include "core/text.h"
#include "daemon/daemon.h"
#include "parts/ban/host_network.h"
#include "parts/ban/settings.h"
#include "parts/jail/settings.h"
#include "suricata/offload/mirror.h"
#include "suricata/offload/settings.h"

#include <bpf/bpf.h>
#include <linux/if_link.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>

static json_t *place_of(const struct weir_node *node)
{
    return node ? json_sprintf("%s:%zu", node->file, node->line) : NULL;
}

static json_t *describe_list(const struct weir_names *names, const struct weir_node *node)
{
    json_t *items = json_array();

    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(items, weir_json_text(names->items[i]));
    return json_pack("{s:o, s:o?}", "names", items, "where", place_of(node));
}

/* The enabled jails, with their presets applied. */
static json_t *describe_jails(const struct weir_node *section)
{
    WEIR_JAILS(jails);
    struct weir_error ignored;
    json_t *all = json_array();
    size_t count = weir_jails_read(&jails, section, &ignored) < 0 ? 0 : jails.count;

    for (size_t i = 0; i < count; i++) {
        const struct weir_jail *jail = &jails.items[i];

        json_array_append_new(all,
                              json_pack("{s:o, s:b, s:o?, s:o}", "name", weir_json_text(jail->name),
                                        "dry_run", jail->dry_run, "where", place_of(jail->node),
                                        "settings", weir_node_json(jail->node)));
    }
    return all;
}

/* The file that sets each section. */
static json_t *describe_files(const struct weir_settings *settings)
{
    json_t *files = json_object();

    for (size_t i = 0; i < weir_node_count(settings->tree); i++) {
        const char *name = weir_node_item(settings->tree, i)->key;

        json_object_set_new(files, name, weir_json_text(weir_settings_file(settings, name)));
    }
    return files;
}

static json_t *describe_suricata_sections(const struct weir_settings *settings)
{
    json_t *names = json_array();

    for (size_t i = 0; i < settings->suricata_sections; i++)
        json_array_append_new(names, weir_json_text(weir_node_item(settings->tree, i)->key));
    return names;
}

static json_t *describe_settings(const struct weir_settings *settings)
{
    const struct weir_node *tree = settings->tree;
    const struct weir_offload_settings offload = weir_offload_settings_of(settings);
    struct weir_ban_settings ban;
    struct weir_error ignored;

    weir_ban_settings_read(settings, &ban, &ignored);
    weir_ban_settings_free(&ban);
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "files",
        describe_files(settings), "file", weir_json_text(weir_settings_file(settings, "")),
        "suricata_file", weir_json_text(settings->suricata_file), "overridden",
        weir_json_text(settings->overridden), "given", tree != NULL, "run-dir",
        weir_json_text(settings->run_dir), "state-dir", weir_json_text(settings->state_dir),
        "pin-dir", weir_json_text(settings->pin_dir), "eve.filename",
        weir_json_text(settings->eve.filename), "mode", weir_mode_name(offload.mode),
        "offload.mirror",
        describe_list(&offload.mirror, weir_node_get(weir_node_get(tree, "offload"), "mirror")),
        "ban.interfaces",
        describe_list(&ban.setup.interfaces,
                      weir_node_get(weir_node_get(tree, "ban"), "interfaces")),
        "jails", describe_jails(tree), "section", weir_node_json(tree), "suricata_sections",
        describe_suricata_sections(settings));
}

/* The name of its XDP program, which is "" if that has none or we may not see it, or NULL. */
static json_t *xdp_program(unsigned int ifindex)
{
    LIBBPF_OPTS(bpf_xdp_query_opts, query);
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    if (bpf_xdp_query((int)ifindex, 0, &query) < 0 || query.attach_mode == XDP_ATTACHED_NONE)
        return NULL;

    WEIR_CLOSE int program = bpf_prog_get_fd_by_id(
        WEIR_MAX(query.drv_prog_id, WEIR_MAX(query.skb_prog_id, query.hw_prog_id)));

    bpf_obj_get_info_by_fd(program, &info, &size);
    return weir_json_text(info.name);
}

static json_t *describe_link(const struct if_nameindex *link, bool mirror,
                             const struct weir_host_network *network)
{
    const struct weir_link *known = weir_link_at(&network->links, link->if_index);
    bool uplink = weir_indexes_have(&network->uplinks, link->if_index);
    WEIR_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};
    struct weir_error refusal = {""};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", link->if_name);

    int flags = ioctl(fd, SIOCGIFFLAGS, &request) < 0 ? 0 : request.ifr_flags;
    bool ethernet =
        ioctl(fd, SIOCGIFHWADDR, &request) == 0 && request.ifr_hwaddr.sa_family == ARPHRD_ETHER;

    /* The plugin turns rxvlan and GRO off as it starts. */
    if (mirror && weir_mirror_check(link->if_index, &refusal) == -EMEDIUMTYPE)
        refusal.text[0] = 0;
    return json_pack("{s:o, s:b, s:b, s:b, s:b, s:b, s:o?, s:o}", "name",
                     weir_json_text(link->if_name), "up", flags & IFF_UP, "running",
                     flags & IFF_RUNNING, "ethernet", ethernet, "uplink", uplink, "copied",
                     known && known->copied, "xdp", xdp_program(link->if_index), "refusal",
                     weir_json_text(refusal.text));
}

static json_t *describe_links(const char *config, const struct weir_names *mirrors)
{
    struct if_nameindex *links = if_nameindex();
    struct weir_host_network network = {.watch = -1, .config = config};
    struct weir_error ignored;
    json_t *all = json_array();

    weir_host_network_refresh(&network, &ignored);
    for (const struct if_nameindex *link = links; link && link->if_index; link++)
        json_array_append_new(
            all, describe_link(link, weir_names_has(mirrors, link->if_name), &network));
    weir_host_network_free(&network);
    if (links)
        if_freenameindex(links);
    return all;
}

/* Loads a program, and attaches none. The JIT's sysctl cannot be seen from a container. */
static json_t *describe_bpf(void)
{
    static const struct bpf_insn pass[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_PASS},
                                           {.code = BPF_JMP | BPF_EXIT}};
    WEIR_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_XDP, NULL, "GPL", pass, WEIR_COUNT(pass), NULL);
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    if (program < 0)
        return json_pack("{s:i}", "errno", -program);
    bpf_obj_get_info_by_fd(program, &info, &size);
    return json_pack("{s:i, s:b, s:b}", "errno", 0, "jit", info.jited_prog_len > 0, "tracing",
                     libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) > 0);
}

/* SQLite itself would pass over the damage, and with it over changes that were saved. */
static json_t *find_broken_logs(const char *state_dir)
{
    static const char *const stores[] = {"bans.db", "fleet.db", "host.db"};
    json_t *broken = json_array();
    char path[PATH_MAX];

    for (size_t i = 0; i < WEIR_COUNT(stores); i++) {
        snprintf(path, sizeof(path), "%.4000s/%s-wal", state_dir, stores[i]);
        if (weir_wal_is_damaged(path))
            json_array_append_new(broken, json_string(stores[i]));
    }
    return broken;
}

static int print_changes(const char *config)
{
    WEIR_SETTINGS(settings);
    struct weir_error error;

    weir_cli_settings(&settings, config);

    json_auto_t *changes = weir_control_call(settings.run_dir, "changes", json_object(), &error);

    if (!changes)
        return weir_cli_fail(&error);
    weir_print_json(changes);
    return WEIR_EXIT_DONE;
}

int weir_command_doctor(const char *config, int argc, char **argv)
{
    WEIR_SETTINGS(settings);

    if (argc == 2 && !strcmp(argv[1], "--changes"))
        return print_changes(config);
    if (argc != 2 || strcmp(argv[1], "--facts") != 0)
        return weir_command_python(config, argc, argv);
    weir_bpf_quiet();
    /* The doctor goes on with whatever of wrong settings could be read. */
    int faults = weir_cli_settings(&settings, config);
    bool wrong = faults || weir_daemon_check(&settings);
    const char *code = !wrong ? NULL : weir_was_denied() ? "no-access" : "wrong";
    const struct weir_names mirrors = weir_offload_settings_of(&settings).mirror;
    json_auto_t *facts =
        json_pack("{s:s?, s:o, s:o, s:o, s:o}", "settings_code", code, "settings",
                  describe_settings(&settings), "links", describe_links(settings.config, &mirrors),
                  "bpf", describe_bpf(), "broken_logs", find_broken_logs(settings.state_dir));

    weir_print_json(facts);
    return facts ? WEIR_EXIT_DONE : WEIR_EXIT_FAILED;
}
