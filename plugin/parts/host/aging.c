// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/aging.h"

#include "core/log.h"
#include "core/text.h"
#include "parts/host/facts.h"

#define SWEEP_MS 60000
#define TICK_MOST_MS 10000 /* a longer gap means that weir itself was held up */

static void expire(struct weir_host *host, struct weir_host_profile *profile)
{
    struct weir_error error;

    if (weir_host_remove(host, profile, "expired", &error) < 0)
        weir_log(WEIR_LOG_WARNING, "cannot delete a profile: %s", error.text);
    else
        host->expired++;
}

/* A container's files cannot be looked for, so its programs count as gone while they do not run. */
static void sweep(struct weir_host *host, const weir_host_threads *threads, int64_t passed)
{
    bool runs[WEIR_HOST_PROFILES + 1] = {0};

    for (size_t i = 0; i < threads->count; i++) {
        const struct weir_host_thread *thread = &threads->items[i];

        runs[thread->profile] = runs[thread->owner] = true;
        if (thread->owner) /* an import may have made it unseen again */
            __sync_val_compare_and_swap(
                &host->profiles.items[thread->owner - 1].facts.stages[0].state,
                WEIR_HOST_FACTS_UNSEEN, WEIR_HOST_FACTS_TRAINING);
    }
    WEIR_HOST_EACH (profile, &host->profiles) {
        uint32_t slot = weir_host_slot(&host->profiles, profile);
        bool used = runs[slot + 1] || host->swept_starts[slot] != profile->starts;
        bool gone = !used && (profile->key.image || weir_host_is_gone(profile));

        profile->gone_ms = gone ? profile->gone_ms + passed : 0;
        host->swept_starts[slot] = profile->starts;
        if (gone && host->settings.expire != WEIR_FOREVER &&
            profile->gone_ms >= (uint64_t)host->settings.expire)
            expire(host, profile);
    }
}

void weir_host_age(struct weir_host *host)
{
    int64_t now = (int64_t)(weir_monotonic_seconds() * 1000), expire = host->settings.expire;
    int64_t passed = host->aged_at ? WEIR_MIN(now - host->aged_at, TICK_MOST_MS) : 0;
    weir_host_threads threads = {0};
    struct weir_error error;

    host->aged_at = now;
    if (host->kernel.control->paused)
        return;
    WEIR_HOST_EACH (profile, &host->profiles) {
        if (!profile->excluded)
            weir_host_facts_wait(&profile->facts, host->settings.model.reads, passed,
                                 host->settings.fact_wait);
    }
    host->unswept_ms += passed;
    if (host->unswept_ms < (expire == WEIR_FOREVER ? SWEEP_MS : WEIR_MIN(expire / 2, SWEEP_MS)))
        return;
    if (weir_host_kernel_scan(&host->kernel, &threads, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
    else
        sweep(host, &threads, host->unswept_ms);
    host->unswept_ms = 0;
    free(threads.items);
}
