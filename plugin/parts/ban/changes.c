// SPDX-License-Identifier: GPL-2.0-only
/* API: lets the jails and the fleet follow what any process does to the bans. */
#include "parts/ban/sync/handle.h"

#include <sys/inotify.h>

/* Each writer touches the lock's file, and weir_bans_changes() waits for it to finish. */
int weir_bans_watch(const struct weir_bans *bans, struct weir_error *error)
{
    WEIR_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0 || inotify_add_watch(fd, bans->state_dir, IN_ATTRIB) < 0)
        return weir_fail_errno(error, "cannot watch %s", bans->state_dir);
    return weir_take_fd(&fd);
}

struct changes_request {
    int64_t *cursor;
    weir_ban_visitor *visit;
    void *data;
};

static int read_changes(struct weir_bans *bans, void *data, struct weir_error *error)
{
    const struct changes_request *request = data;

    return weir_store_changes(bans->store, request->cursor, request->visit, request->data, error);
}

int weir_bans_changes(struct weir_bans *bans, int64_t *cursor, weir_ban_visitor *visit, void *data,
                      struct weir_error *error)
{
    return weir_bans_with_lock(bans, WEIR_NO_RETRY, read_changes,
                               &(struct changes_request){cursor, visit, data}, error);
}

int weir_bans_clock_steps(struct weir_bans *bans, int64_t *sum_ms, struct weir_error *error)
{
    int result = weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, NULL, NULL, error);

    if (!result)
        *sum_ms = weir_store_state(bans->store)->stepped_ms;
    return result;
}
