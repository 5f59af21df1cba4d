// SPDX-License-Identifier: GPL-2.0-only
/* Loads, pins and finds the ban program and its maps. */
#include "parts/ban/kernel/maps.h"

#include "core/bpf.h"
#include "core/text.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "ban.skel.h"

static const char *const pin_names[WEIR_PINS] = {
    [WEIR_PIN_BANS] = "bans",   [WEIR_PIN_SCOPES] = "scopes", [WEIR_PIN_ALLOW] = "allow",
    [WEIR_PIN_DROPS] = "drops", [WEIR_PIN_XDP] = "xdp",       [WEIR_PIN_TC] = "tc",
    [WEIR_PIN_STATE] = "state",
};

static const char *pin_path(const char *folder, int pin, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", folder, pin_names[pin]);
    return path;
}

static void close_all(int fds[WEIR_PINS])
{
    for (int pin = 0; pin < WEIR_PINS; pin++)
        weir_cleanup_close(&fds[pin]);
}

void weir_maps_close(struct weir_maps *maps)
{
    if (maps->control) {
        munmap(maps->control, sizeof(*maps->control));
        close_all(maps->fds);
    }
    *maps = (struct weir_maps){0};
}

/* Takes over the descriptors. */
static bool map_control(struct weir_maps *maps)
{
    bool whole = true;

    for (int pin = 0; pin < WEIR_PINS; pin++)
        whole &= maps->fds[pin] >= 0;

    void *memory = whole ? mmap(NULL, sizeof(*maps->control), PROT_READ | PROT_WRITE, MAP_SHARED,
                                maps->fds[WEIR_PIN_STATE], 0)
                         : MAP_FAILED;

    if (memory == MAP_FAILED)
        close_all(maps->fds);
    maps->control = memory == MAP_FAILED ? NULL : memory;
    return maps->control;
}

void weir_maps_reopen(struct weir_maps *maps, const char *folder)
{
    char path[PATH_MAX];
    struct stat pin;
    bool pinned = stat(pin_path(folder, WEIR_PIN_STATE, path), &pin) == 0;

    if (pinned && maps->control && pin.st_ino == maps->pin.st_ino && pin.st_dev == maps->pin.st_dev)
        return;
    weir_maps_close(maps);
    if (!pinned)
        return;
    maps->pin = pin;
    for (int i = 0; i < WEIR_PINS; i++)
        maps->fds[i] = bpf_obj_get(pin_path(folder, i, path));
    if (map_control(maps) && maps->control->version != WEIR_BAN_VERSION)
        weir_maps_close(maps);
}

static uint64_t this_build(void)
{
    size_t size;
    const void *bytes = ban_bpf__elf_bytes(&size);

    return weir_hash(bytes, size);
}

bool weir_maps_are_this_build(const struct weir_maps *maps)
{
    return maps->control->build == this_build();
}

static int load(struct ban_bpf *object, struct weir_maps *maps, uint32_t capacity,
                struct weir_error *error)
{
    bpf_map__set_max_entries(object->maps.weir_bans, capacity);
    if (ban_bpf__load(object) < 0)
        return weir_fail_errno(error, "%s",
                               errno == EPERM ? "bans need root"
                                              : "the kernel refused the ban program, which needs "
                                                "Linux 6.1 (WEIR_DEBUG=1 shows its log)");

    const int fds[WEIR_PINS] = {
        [WEIR_PIN_BANS] = bpf_map__fd(object->maps.weir_bans),
        [WEIR_PIN_SCOPES] = bpf_map__fd(object->maps.weir_ban_scopes),
        [WEIR_PIN_ALLOW] = bpf_map__fd(object->maps.weir_ban_allow),
        [WEIR_PIN_DROPS] = bpf_map__fd(object->maps.weir_ban_drops),
        [WEIR_PIN_XDP] = bpf_program__fd(object->progs.weir_ban_xdp),
        [WEIR_PIN_TC] = bpf_program__fd(object->progs.weir_ban_tc),
        [WEIR_PIN_STATE] = bpf_map__fd(object->maps.weir_ban_state),
    };

    for (int pin = 0; pin < WEIR_PINS; pin++)
        maps->fds[pin] = fcntl(fds[pin], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (!map_control(maps))
        return weir_fail_errno(error, "cannot map the bans' filter");
    maps->control->version = WEIR_BAN_VERSION;
    maps->control->capacity = capacity;
    maps->control->build = this_build();
    return 0;
}

int weir_maps_create(struct weir_maps *maps, uint32_t capacity, struct weir_error *error)
{
    struct ban_bpf *object = ban_bpf__open();
    int result = object ? load(object, maps, capacity, error)
                        : weir_fail_errno(error, "cannot open the ban program");

    ban_bpf__destroy(object);
    return result;
}

void weir_maps_unpin(const char *folder)
{
    char path[PATH_MAX];

    for (int pin = WEIR_PINS; pin--;)
        unlink(pin_path(folder, pin, path));
}

/* Checks the nearest folder that exists. */
static bool is_on_bpffs(const char *folder)
{
    char path[PATH_MAX], *at = path;
    struct statfs info = {0};

    snprintf(path, sizeof(path), "%s", folder);
    while (statfs(at, &info) < 0 && errno == ENOENT && strlen(at) > 1)
        at = dirname(at);
    return info.f_type == BPF_FS_MAGIC;
}

int weir_maps_pin(struct weir_maps *maps, const char *folder, struct weir_error *error)
{
    char path[PATH_MAX];

    if (!is_on_bpffs(folder))
        return weir_fail(error, ENODEV,
                         "%s is not in a BPF file system; run `mount -t bpf bpf /sys/fs/bpf`, or "
                         "set weir.pin-dir",
                         folder);
    if (weir_make_folders(folder, 0700) < 0)
        return weir_fail_errno(error, "cannot make %s", folder);
    weir_maps_unpin(folder);
    for (int pin = 0; pin < WEIR_PINS; pin++) {
        if (bpf_obj_pin(maps->fds[pin], pin_path(folder, pin, path)) < 0 ||
            stat(path, &maps->pin) < 0)
            return weir_fail_errno(error, "cannot pin %s", path);
    }
    return 0;
}

uint64_t weir_maps_drops(const struct weir_maps *maps)
{
    int cpus = libbpf_num_possible_cpus();
    WEIR_FREE uint64_t *counts = maps->control && cpus > 0 ? calloc(cpus, sizeof(*counts)) : NULL;
    uint32_t first = 0;

    if (!counts || bpf_map_lookup_elem(maps->fds[WEIR_PIN_DROPS], &first, counts) < 0)
        return 0;

    uint64_t sum = maps->control->earlier_drops;

    while (cpus--)
        sum += counts[cpus];
    return sum;
}

void weir_maps_set_clock(struct weir_maps *maps, int64_t booted)
{
    /* Every packet reads this cache line, so it is not written for jitter. */
    if (llabs(booted - maps->control->booted) > WEIR_NS_PER_MS)
        WEIR_WRITE(maps->control->booted, booted);
}
