/* SPDX-License-Identifier: GPL-2.0-only */
/* What the loader and each build of the plugin share. */
#pragma once

#include "core/util.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#define WEIR_EXPORT __attribute__((visibility("default")))
#define SURICATA_LOG_WARNING 2

/* Later is better. */
enum weir_fit {
    WEIR_FIT_NONE,
    WEIR_FIT_UNKNOWN_PACKAGE, /* built for Debian's package, which this Suricata may not be */
    WEIR_FIT_SOURCE,          /* built from a source that the operator gave */
    WEIR_FIT_PACKAGE,
};

/* How well the build fits the running Suricata. It changes nothing. */
WEIR_EXPORT enum weir_fit weir_build_fit(void);
WEIR_EXPORT void *SCPluginRegister(void);

typedef void weir_suricata_log(int level, const char *file, const char *function, int line,
                               const char *module, const char *format, ...);

/* Such as "8.0.8 RELEASE". */
static inline const char *weir_running_version(void)
{
    const char *(*get)(void) = (const char *(*)(void))dlsym(RTLD_DEFAULT, "GetProgramVersion");

    return get ? get() : "0.0";
}

/* What SCPluginRegister() returns, never NULL. It has one layout in Suricata 7, and another from 8.
 */
static inline void *weir_plugin_record(const char *built_for, void (*init)(void))
{
    static const char license[] = "GPL-2.0-only", author[] = "the weir project";
    static struct {
        const char *name, *license, *author;
        void (*init)(void);
    } record7 = {"weir", license, author, NULL};
    static struct {
        uint64_t api;
        const char *built_for, *name, *version, *license, *author;
        void (*init)(void);
    } record8 = {0, NULL, "weir", WEIR_VERSION, license, author, NULL};
    char *rest;
    unsigned long major = strtoul(weir_running_version(), &rest, 10);

    record7.init = record8.init = init;
    if (major < 8)
        return &record7;
    record8.built_for = built_for;
    record8.api = major << 8 | strtoul(rest + 1, NULL, 10);
    return &record8;
}
