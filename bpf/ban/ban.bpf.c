// SPDX-License-Identifier: GPL-2.0-only
/* Drops packets from banned sources, at XDP or at tc ingress. */
#include "bpf/ban/ban.h"
#include "bpf/ban/parse.bpf.h"

#include <linux/pkt_cls.h>

char LICENSE[] SEC("license") = "GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct weir_ban_control));
} weir_ban_state SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct weir_ban_key);
    __type(value, struct weir_ban_entry);
} weir_bans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, WEIR_BAN_SCOPES);
    __type(key, __u64);
    __type(value, struct weir_ban_scope);
} weir_ban_scopes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, WEIR_BAN_ALLOWED);
    __type(key, struct weir_ban_allowed);
    __type(value, __u8);
} weir_ban_allow SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} weir_ban_drops SEC(".maps");

static __always_inline void count_drop(struct weir_ban_entry *entry)
{
    __u32 first = 0;
    __u64 *total = bpf_map_lookup_elem(&weir_ban_drops, &first);

    if (total)
        ++*total;
    __sync_fetch_and_add(&entry->drops, 1);
}

static __always_inline const struct weir_ban_control *find_control(void)
{
    __u32 first = 0;

    return bpf_map_lookup_elem(&weir_ban_state, &first);
}

static __always_inline void set_address(__u32 address[4], __u64 high, __u64 low)
{
    address[0] = high;
    address[1] = high >> 32;
    address[2] = low;
    address[3] = low >> 32;
}

/* The functions that are not static are verified once each, and not at every call in a loop. */

__noinline int in_scope(const struct packet *packet, __u64 key)
{
    const struct weir_ban_scope *scope = bpf_map_lookup_elem(&weir_ban_scopes, &key);

    if (!packet || !scope)
        return false;
    if (packet->parsed == TRUNCATED)
        return true;
    if (!(scope->protocols[packet->protocol >> 6 & 3] >> (packet->protocol & 63) & 1))
        return false;
    /* Without TCP's flags, a port that the ban names is taken for a service. */
    if (scope->protocols[0] >> WEIR_BAN_INCOMING & 1 && !packet->opens &&
        (!scope->count || packet->parsed != HAS_PORT || packet->protocol == IPPROTO_TCP))
        return false;
    if (!scope->count || packet->parsed == NO_PORT)
        return true;
    /* Later fragments are of no use without the first, which is matched by its port. */
    for (__u32 i = 0; packet->parsed == HAS_PORT && i < WEIR_BAN_RANGES && i < scope->count; i++) {
        if (packet->port <= scope->ranges[i].last)
            return packet->port >= scope->ranges[i].first;
    }
    return false;
}

__noinline int is_allowed(const struct packet *packet)
{
    struct weir_ban_allowed key = {.bits = 32 + 128};

    if (!packet)
        return true;
    key.ipv4 = packet->ipv4;
    set_address(key.address, packet->source[0], packet->source[1]);
    return bpf_map_lookup_elem(&weir_ban_allow, &key) != NULL;
}

/* Counts the packet if a ban of its prefix of this length drops it. */
__noinline int try_length(const struct packet *packet, __u32 index)
{
    const struct weir_ban_control *control = find_control();

    if (!packet || !control || index >= WEIR_BAN_LENGTHS)
        return false;

    const struct weir_ban_length *length = &control->lengths[packet->ipv4 & 1].items[index];
    struct weir_ban_key key = {.length = length->length};

    set_address(key.address, packet->source[0] & length->mask[0],
                packet->source[1] & length->mask[1]);
    for (__u32 number = 0; number < WEIR_BAN_CHAIN; number++) {
        key.number = number;

        struct weir_ban_entry *entry = bpf_map_lookup_elem(&weir_bans, &key);

        if (!entry)
            break;
        if ((!entry->scope || in_scope(packet, entry->scope)) &&
            control->booted + (__s64)bpf_ktime_get_boot_ns() < entry->expires) {
            if (is_allowed(packet))
                break;
            count_drop(entry);
            return true;
        }
        if (!entry->more)
            break;
    }
    return false;
}

/* The first length, from this index on, at which the filter has the source. Else -1. */
__noinline int next_length(const struct packet *packet, __u32 from)
{
    const struct weir_ban_control *control = find_control();

    if (!packet || !control)
        return -1;

    const struct weir_ban_lengths *lengths = &control->lengths[packet->ipv4 & 1];

    for (__u64 i = from; i < WEIR_BAN_LENGTHS && i < lengths->count; i++) {
        const struct weir_ban_length *length = &lengths->items[i];
        __u64 hash = weir_ban_hash(packet->source[0] & length->mask[0],
                                   packet->source[1] & length->mask[1], length->length);

        if (!(weir_ban_bits(hash) & ~control->filter[weir_ban_word(hash)]))
            return (int)i;
    }
    return -1;
}

__noinline int should_drop(const struct packet *packet, int index)
{
    for (int tries = 0; tries < WEIR_BAN_LENGTHS && index >= 0; tries++) {
        if (try_length(packet, index))
            return true;
        index = next_length(packet, index + 1);
    }
    return false;
}

static __always_inline bool is_banned(enum hook hook, void *context)
{
    struct packet_cursor at = {.context = context};
    struct packet packet = {0};
    int index = find_source(hook, &at, &packet) ? next_length(&packet, 0) : -1;

    if (index < 0)
        return false;
    packet.parsed = find_port(hook, &at, &packet);
    return packet.parsed != DISCOVERY && should_drop(&packet, index);
}

SEC("xdp.frags")
int weir_ban_xdp(struct xdp_md *context)
{
    return is_banned(XDP, context) ? XDP_DROP : XDP_PASS;
}

/* TC_ACT_UNSPEC lets the other filters run. */
SEC("tc")
int weir_ban_tc(struct __sk_buff *context)
{
    return is_banned(TC, context) ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}
