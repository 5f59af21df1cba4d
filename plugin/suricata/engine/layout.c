// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/layout.h"

#include "suricata/engine/compat.h"

#include <dlfcn.h>
#include <link.h>

static bool has_size(const void *symbol, size_t size)
{
    const ElfW(Sym) *entry = NULL;
    Dl_info info;

    return symbol && dladdr1(symbol, &info, (void **)&entry, RTLD_DL_SYMENT) && entry &&
           entry->st_size == size;
}

int weir_check_layout(struct weir_error *error)
{
    /* Each of these comes with a build option that changes structures. */
    static const char *const marks[] = {"SCProfilingInit", "SCProfilingRulesGlobalInit",
                                        "UtRegisterTest"};
    bool same = has_size(tmm_modules, sizeof(tmm_modules)) &&
                has_size(&stream_config, sizeof(stream_config)) &&
                has_size(&flow_config, sizeof(flow_config)) &&
                has_size(&suricata, sizeof(suricata));

#if !defined(PROFILING) && !defined(PROFILE_RULES) && !defined(UNITTESTS)
    for (size_t i = 0; i < WEIR_COUNT(marks); i++)
        same &= !dlsym(RTLD_DEFAULT, marks[i]);
#else
    (void)marks;
#endif
    if (!same)
        return weir_fail(error, EINVAL,
                         "this Suricata was configured unlike the one weir.so was built for; "
                         "run weir-rebuild --source DIR, or in a checkout make SURICATA_SRC=DIR");
    return 0;
}
