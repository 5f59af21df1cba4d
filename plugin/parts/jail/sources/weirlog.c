// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/weirlog.h"

#include "core/aside.h"
#include "core/rundir.h"
#include "libweirlog/channel.h"
#include "libweirlog/weirlog.h"
#include "parts/jail/sources/listener.h"
#include "parts/jail/sources/log_settings.h"

#include <fcntl.h>

static int configure(void *self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct weir_channel_settings *channel = self;
    bool wanted;

    for (size_t i = 0; i < setup->count; i++) {
        if (weir_field_bool(setup->subscribers[i].value, NULL, &wanted, error) < 0)
            return -EINVAL;
        weir_jail_set_add(&channel->jails, setup->subscribers[i].jail);
    }
    if (weir_shared_group(weir_node_get(setup->shared, "writers"), &channel->writers, error) < 0 ||
        weir_shared_group(weir_node_get(setup->shared, "readers"), &channel->readers, error) < 0 ||
        weir_rundir_place(&channel->folder, setup->run_dir, WEIR_CHANNEL_FOLDER, error) < 0)
        return -EINVAL;
    return weir_rundir_place(&channel->address, setup->run_dir,
                             WEIR_CHANNEL_FOLDER "/weir" WEIRLOG_SUFFIX, error);
}

/* A reader may create any name in the folder, and so take the daemon's while none runs. */
static int clear_place(const char *path, struct weir_error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0 || (S_ISSOCK(status.st_mode) && status.st_uid == geteuid()))
        return 0;
    return weir_set_aside(path, "it is not the daemon's socket", NULL, error);
}

static int open_channel(void *self, uint64_t request, struct weir_fd_reply *reply,
                        struct weir_error *error)
{
    const struct weir_channel_settings *channel = self;
    const char *folder = channel->folder.sun_path;
    bool shared = channel->readers != WEIRLOG_NO_GROUP;
    int result;

    if (weir_make_folders(folder, 0755) < 0 || chmod(folder, 0755) < 0 ||
        chown(folder, 0, shared ? channel->readers : 0) < 0)
        return weir_fail_errno(error, "cannot prepare %s", folder);
    result = clear_place(channel->address.sun_path, error);
    if (!result)
        result = weir_fd_reply_add_listener(reply, &channel->address, SOCK_SEQPACKET,
                                            channel->writers, error);
    /* Only now is it open to the readers. Sticky, so that none can remove another's socket. */
    if (shared && chmod(folder, 01775) < 0)
        return weir_fail_errno(error, "cannot prepare %s", folder);
    /* Writers look again when the folder changes, and may have looked too early. */
    utimensat(AT_FDCWD, folder, NULL, 0);
    return result;
}

const struct weir_source_kind weir_weirlog_source = {
    .key = "weirlog",
    .shared_keys = (const char *const[]){"writers", "readers", NULL},
    /* In the order of enum weirlog_counter. */
    .counters = (const char *const[]){"received", "lost", "writers", "refused", "malformed", NULL},
    .size = sizeof(struct weir_channel_settings),
    .configure = configure,
    .open = open_channel,
};
