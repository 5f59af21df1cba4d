// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/kernel/attach.h"

#include "core/text.h"
#include "parts/ban/kernel/tc.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <linux/if_link.h>
#include <string.h>

/* An XDP or tcx link is pinned, under one name: a process of a release without tcx may outlive an
 * upgrade, and when it swaps the maps it must find the link, or that drops by the old ones for
 * good. The others are empty folders that serve as marks. */
#define LINK "link"
#define FILTER_MARK "filter"
#define QDISC_MARK "qdisc"
#define COPIED_MARK "copied"

#define BEHIND "on %s, another tc filter comes first and may let banned packets by"
#define COPIED "Suricata forwards %s's packets before tc, and the program is not at XDP there"

enum hook {
    NONE,
    NATIVE,
    GENERIC,
    TCX,
    FILTER,
};

/* The hooks that a setting tries, in order. Generic XDP turns GRO off, and XDP on a virtual link
 * its peer's TSO, so either costs all traffic more than tc does. Unlike a filter, tcx needs no
 * qdisc, and so is not in the way of a shaper's or removed with it. */
static const enum hook choices[][4] = {
    [WEIR_BAN_AUTO] = {TCX, FILTER, GENERIC},
    [WEIR_BAN_GENERIC] = {GENERIC, TCX, FILTER},
    [WEIR_BAN_TC] = {FILTER, TCX},
    [WEIR_BAN_NATIVE] = {NATIVE},
};
static const enum hook choices_of_nic[] = {NATIVE, TCX, FILTER, GENERIC, NONE};

struct attach_target {
    const struct weir_maps *maps;
    const char *folder;
    const struct weir_link *link;
};

static const char *entry(const char *folder, const char *kind, unsigned int ifindex,
                         char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s-%u", folder, kind, ifindex);
    return path;
}

static bool has_entry(const char *folder, const char *kind, unsigned int ifindex)
{
    char path[PATH_MAX];

    return access(entry(folder, kind, ifindex, path), F_OK) == 0;
}

static void mark(const struct attach_target *target, const char *kind)
{
    char path[PATH_MAX];

    mkdir(entry(target->folder, kind, target->link->index, path), 0700);
}

static uint32_t program_id(int program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    bpf_obj_get_info_by_fd(program, &info, &size);
    return info.id;
}

static bool is_xdp(enum hook hook)
{
    return hook == NATIVE || hook == GENERIC;
}

/* The mark tells a process that was given other settings, and so cannot know. */
static bool is_copied(const struct attach_target *target)
{
    return target->link->copied || has_entry(target->folder, COPIED_MARK, target->link->index);
}

/* The earliest hook that has the maps' program. */
static enum hook find_hook(const struct attach_target *target, bool *behind)
{
    LIBBPF_OPTS(bpf_xdp_query_opts, xdp);
    unsigned int ifindex = target->link->index;

    *behind = false;
    if (!target->maps->control || bpf_xdp_query((int)ifindex, 0, &xdp) < 0)
        return NONE;

    uint32_t id = program_id(target->maps->fds[WEIR_PIN_XDP]);

    if (xdp.drv_prog_id == id || xdp.skb_prog_id == id)
        return xdp.drv_prog_id == id ? NATIVE : GENERIC;
    id = program_id(target->maps->fds[WEIR_PIN_TC]);

    struct weir_tc_place place = weir_tcx_find(ifindex, id);
    enum hook hook = place.program ? TCX : FILTER;

    if (hook == FILTER)
        place = weir_filter_find(target->folder, ifindex);
    *behind = place.program == id && place.behind;
    return place.program == id ? hook : NONE;
}

int weir_ban_attached(const struct weir_maps *maps, const char *folder,
                      const struct weir_link *link, const char **name, struct weir_error *error)
{
    static const char *const names[] = {
        [NONE] = "none", [NATIVE] = "xdp-native", [GENERIC] = "xdp-generic",
        [TCX] = "tc",    [FILTER] = "tc",
    };
    const struct attach_target target = {maps, folder, link};
    bool behind;
    enum hook hook = find_hook(&target, &behind);

    *name = names[hook];
    if (maps->control && is_copied(&target) && !is_xdp(hook))
        return weir_fail(error, ENODEV, COPIED "; run `weir ban restore`", link->name);
    if (behind)
        return weir_fail(error, ENODEV, BEHIND "; run `weir ban restore`", link->name);
    return hook ? 0
                : weir_fail(error, ENODEV, "the program is not on %s; run `weir ban restore`",
                            link->name);
}

static int open_link(const char *folder, unsigned int ifindex)
{
    char path[PATH_MAX];

    return bpf_obj_get(entry(folder, LINK, ifindex, path));
}

static bool is_tcx_link(int link)
{
    struct bpf_link_info info = {0};
    uint32_t size = sizeof(info);

    return link >= 0 && bpf_obj_get_info_by_fd(link, &info, &size) == 0 &&
           info.type != BPF_LINK_TYPE_XDP;
}

static bool has_tcx_link(const char *folder, unsigned int ifindex)
{
    WEIR_CLOSE int link = open_link(folder, ifindex);

    return is_tcx_link(link);
}

bool weir_ban_is_preempted(const struct weir_maps *maps, const char *folder, unsigned int ifindex)
{
    return (has_tcx_link(folder, ifindex) || has_entry(folder, FILTER_MARK, ifindex)) &&
           weir_tcx_find(ifindex, program_id(maps->fds[WEIR_PIN_TC])).behind;
}

static int remove_link(const char *folder, unsigned int ifindex)
{
    char path[PATH_MAX];
    WEIR_CLOSE int link = bpf_obj_get(entry(folder, LINK, ifindex, path));

    return link >= 0 && (bpf_link_detach(link) < 0 || unlink(path) < 0) ? -errno : 0;
}

static int remove_filter(const char *folder, unsigned int ifindex)
{
    char path[PATH_MAX];
    int result = weir_filter_detach(folder, ifindex);

    if (result < 0)
        return result;
    rmdir(entry(folder, FILTER_MARK, ifindex, path));
    /* Others may have added filters to the qdisc that we made. */
    if (rmdir(entry(folder, QDISC_MARK, ifindex, path)) == 0)
        weir_qdisc_remove_if_empty(ifindex);
    return 0;
}

static int remove_all_but(enum hook kept, const char *folder, unsigned int ifindex)
{
    int result = is_xdp(kept) || kept == TCX ? 0 : remove_link(folder, ifindex);

    return result || kept == FILTER ? result : remove_filter(folder, ifindex);
}

/* The kernel refuses an XDP link where the interface has a program, so nobody's is replaced. */
static int add_link(const struct attach_target *target, enum hook hook)
{
    static const uint32_t flags[] = {
        [NATIVE] = XDP_FLAGS_DRV_MODE, [GENERIC] = XDP_FLAGS_SKB_MODE, [TCX] = WEIR_TCX_FIRST};
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = flags[hook]);
    unsigned int ifindex = target->link->index;
    bool xdp = is_xdp(hook);
    char path[PATH_MAX];
    WEIR_CLOSE int link = bpf_link_create(target->maps->fds[xdp ? WEIR_PIN_XDP : WEIR_PIN_TC],
                                          (int)ifindex, xdp ? BPF_XDP : WEIR_TCX_INGRESS, &options);

    /* The link that it replaces goes only now, so there is no gap. */
    int result = link < 0 ? link : remove_link(target->folder, ifindex);

    return result < 0 ? result : bpf_obj_pin(link, entry(target->folder, LINK, ifindex, path));
}

static int add_filter(const struct attach_target *target)
{
    mark(target, FILTER_MARK);
    if (weir_qdisc_add(target->link->index))
        mark(target, QDISC_MARK);
    return weir_filter_attach(target->folder, target->link->index, target->maps->fds[WEIR_PIN_TC]);
}

/* The update fails if the link's interface is gone, whatever has its number now. */
static void update_link(const struct attach_target *target)
{
    char path[PATH_MAX];
    WEIR_CLOSE int link = bpf_obj_get(entry(target->folder, LINK, target->link->index, path));
    int program = target->maps->fds[is_tcx_link(link) ? WEIR_PIN_TC : WEIR_PIN_XDP];

    if (link >= 0 && bpf_link_update(link, program, NULL) < 0)
        unlink(path);
}

/* Swaps the maps' program in for an older one of ours, with no gap. */
static enum hook update(const struct attach_target *target, bool *behind)
{
    enum hook hook = find_hook(target, behind);

    if (hook)
        return hook;
    update_link(target);
    if (weir_filter_find(target->folder, target->link->index).program)
        add_filter(target);
    return find_hook(target, behind);
}

/* A filter that comes too late stays, since it may be all that there is. */
static int try_hook(const struct attach_target *target, enum hook hook)
{
    unsigned int ifindex = target->link->index;

    if (is_xdp(hook))
        return target->link->ethernet ? add_link(target, hook) : -EOPNOTSUPP;
    if (hook == TCX) {
        /* One that was preempted: tcx takes no program twice. */
        if (has_tcx_link(target->folder, ifindex))
            remove_link(target->folder, ifindex);
        return add_link(target, hook);
    }

    struct weir_tc_place place = weir_filter_find(target->folder, ifindex);
    int result = place.program ? 0 : add_filter(target);

    return !result && weir_filter_find(target->folder, ifindex).behind ? -ENOLINK : result;
}

static int explain(const struct attach_target *target, enum weir_ban_attach how, int code,
                   struct weir_error *error)
{
    const char *name = target->link->name;
    const char *cause = code == EBUSY || code == EEXIST ? "another XDP program holds it"
                        : how == WEIR_BAN_TC            ? "weir.ban.attach is tc"
                                                        : strerror(code);
    bool behind;

    if (how == WEIR_BAN_NATIVE)
        return weir_fail(error, code, "cannot attach to %s with the driver's XDP: %s", name, cause);
    if (is_copied(target))
        return weir_fail(error, code, COPIED ": %s", name, cause);
    if (find_hook(target, &behind) && behind)
        return weir_fail(error, code, BEHIND "; give it a later priority%s", name,
                         how == WEIR_BAN_TC ? ", or set weir.ban.attach to auto" : "");
    return weir_fail(error, code, "cannot attach to %s: %s", name, strerror(code));
}

int weir_ban_attach(const struct weir_maps *maps, const char *folder, const struct weir_link *link,
                    enum weir_ban_attach how, struct weir_error *error)
{
    const struct attach_target target = {maps, folder, link};
    bool behind, copied = is_copied(&target);
    enum hook held = update(&target, &behind);
    bool blocks = is_xdp(held) || (held && !behind && !copied && how != WEIR_BAN_NATIVE);
    int result = -EOPNOTSUPP;

    how = how < WEIR_COUNT(choices) ? how : WEIR_BAN_AUTO;
    if (copied)
        mark(&target, COPIED_MARK);
    /* Asking a driver for XDP again and again could reset its link each time. */
    if (blocks && !is_xdp(held))
        return 0;
    for (const enum hook *hook = how == WEIR_BAN_AUTO && link->nic ? choices_of_nic : choices[how];
         *hook; hook++) {
        if (copied && !is_xdp(*hook))
            continue;
        result = blocks && *hook == held ? 0 : try_hook(&target, *hook);
        if (!result) {
            remove_all_but(*hook, folder, link->index);
            return 0;
        }
    }
    if (!blocks)
        return explain(&target, how, -result, error);
    remove_all_but(held, folder, link->index);
    return 0;
}

bool weir_ban_attachments(const char *folder, struct weir_indexes *indexes)
{
    DIR *entries = opendir(folder);
    bool fits = true;

    for (const struct dirent *found; entries && fits && (found = readdir(entries));) {
        const char *dash = strchr(found->d_name, '-');
        int64_t ifindex;

        if (dash && weir_parse_number(dash + 1, 1, INT_MAX, &ifindex) &&
            !weir_indexes_have(indexes, ifindex))
            fits = WEIR_PUSH(*indexes, ifindex);
    }
    if (entries)
        closedir(entries);
    return fits;
}

int weir_ban_detach(const char *folder, unsigned int ifindex, struct weir_error *error)
{
    char path[PATH_MAX];
    int result = remove_all_but(NONE, folder, ifindex);

    if (result < 0)
        return weir_fail(error, -result, "cannot detach from interface %u: %s", ifindex,
                         strerror(-result));
    rmdir(entry(folder, COPIED_MARK, ifindex, path));
    return 0;
}

int weir_ban_detach_all(const char *folder, struct weir_error *error)
{
    struct if_nameindex *links = if_nameindex();
    struct weir_indexes known = {0};
    int result = links && weir_ban_attachments(folder, &known)
                     ? 0
                     : weir_fail_errno(error, "cannot list interfaces");

    for (size_t i = 0; !result && i < known.count; i++)
        result = weir_ban_detach(folder, known.items[i], error);
    for (size_t i = 0; !result && links[i].if_index; i++)
        result = weir_ban_detach(folder, links[i].if_index, error);
    if (links)
        if_freenameindex(links);
    free(known.items);
    return result;
}
