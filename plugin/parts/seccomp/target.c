// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/target.h"

#include <ctype.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <string.h>
#include <sys/utsname.h>

#define ALL UINT64_MAX
#define PREFIX "CAP_"
#define NAMED(name) [CAP_##name] = PREFIX #name
#define BIT(name) (1ULL << CAP_##name)

static const char *const capabilities[] = {
    NAMED(CHOWN),
    NAMED(DAC_OVERRIDE),
    NAMED(DAC_READ_SEARCH),
    NAMED(FOWNER),
    NAMED(FSETID),
    NAMED(KILL),
    NAMED(SETGID),
    NAMED(SETUID),
    NAMED(SETPCAP),
    NAMED(LINUX_IMMUTABLE),
    NAMED(NET_BIND_SERVICE),
    NAMED(NET_BROADCAST),
    NAMED(NET_ADMIN),
    NAMED(NET_RAW),
    NAMED(IPC_LOCK),
    NAMED(IPC_OWNER),
    NAMED(SYS_MODULE),
    NAMED(SYS_RAWIO),
    NAMED(SYS_CHROOT),
    NAMED(SYS_PTRACE),
    NAMED(SYS_PACCT),
    NAMED(SYS_ADMIN),
    NAMED(SYS_BOOT),
    NAMED(SYS_NICE),
    NAMED(SYS_RESOURCE),
    NAMED(SYS_TIME),
    NAMED(SYS_TTY_CONFIG),
    NAMED(MKNOD),
    NAMED(LEASE),
    NAMED(AUDIT_WRITE),
    NAMED(AUDIT_CONTROL),
    NAMED(SETFCAP),
    NAMED(MAC_OVERRIDE),
    NAMED(MAC_ADMIN),
    NAMED(SYSLOG),
    NAMED(WAKE_ALARM),
    NAMED(BLOCK_SUSPEND),
    NAMED(AUDIT_READ),
    NAMED(PERFMON),
    NAMED(BPF),
    NAMED(CHECKPOINT_RESTORE),
};

static const uint64_t docker_default = BIT(CHOWN) | BIT(DAC_OVERRIDE) | BIT(FOWNER) | BIT(FSETID) |
                                       BIT(KILL) | BIT(SETGID) | BIT(SETUID) | BIT(SETPCAP) |
                                       BIT(NET_BIND_SERVICE) | BIT(NET_RAW) | BIT(SYS_CHROOT) |
                                       BIT(MKNOD) | BIT(AUDIT_WRITE) | BIT(SETFCAP);

int weir_seccomp_target_init(struct weir_seccomp_target *target, struct weir_error *error)
{
    struct utsname system;

    if (uname(&system) < 0)
        return weir_fail_errno(error, "cannot read the kernel's version");
    *target = (struct weir_seccomp_target){
        .arch = weir_seccomp_arch_of(seccomp_arch_native()),
        .kernel = weir_seccomp_kernel_parse(system.release),
    };
    if (!target->arch)
        return weir_fail(error, ENOTSUP, "weir does not know the calls of %s", system.machine);
    return 0;
}

uint32_t weir_seccomp_kernel_parse(const char *text)
{
    uint32_t parts[3] = {0};
    size_t count = 0;

    while (count < WEIR_COUNT(parts) && isdigit((unsigned char)*text)) {
        char *end;
        unsigned long part = strtoul(text, &end, 10);

        parts[count++] = WEIR_MIN(part, 999);
        text = *end == '.' ? end + 1 : "";
    }
    return count < 2 ? 0 : WEIR_SECCOMP_KERNEL(parts[0], parts[1], parts[2]);
}

int weir_seccomp_capability_add(uint64_t *set, const char *name, struct weir_error *error)
{
    uint64_t found = strcasecmp(name, "ALL") ? 0 : ALL;

    for (size_t i = 0; i < WEIR_COUNT(capabilities); i++) {
        if (!strcasecmp(name, capabilities[i]) ||
            !strcasecmp(name, capabilities[i] + strlen(PREFIX)))
            found = 1ULL << i;
    }
    *set |= found;
    return found ? 0 : weir_fail(error, EINVAL, "\"%s\" is not a capability", name);
}

static uint64_t held(const struct weir_seccomp_target *target)
{
    if (target->added == ALL)
        return target->dropped == ALL ? ALL : ~target->dropped;
    return (docker_default & ~target->dropped) | target->added;
}

bool weir_seccomp_target_holds(const struct weir_seccomp_target *target, const char *capability)
{
    for (size_t i = 0; i < WEIR_COUNT(capabilities); i++) {
        if (!strcmp(capability, capabilities[i]))
            return held(target) >> i & 1;
    }
    return false;
}
