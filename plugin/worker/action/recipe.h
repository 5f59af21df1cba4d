/* SPDX-License-Identifier: GPL-2.0-only */
/* What the recipes share. Each returns an exit status, and logs why it is not 0. */
#pragma once

#include "core/util.h"
#include "parts/action/job.h"

#include <jansson.h>

#define WEIR_SUMMARY_SIZE 384
#define WEIR_REPLY_MAX (1 << 20)

struct weir_action_job {
    const json_t *setup, *event;
    const char *url, *secret; /* NULL if the settings have none */
    bool url_is_secret, is_ban;
};

typedef int weir_recipe(const struct weir_action_job *job);

weir_recipe weir_recipe_webhook, weir_recipe_chat, weir_recipe_abuseipdb;
weir_recipe weir_recipe_cloudflare, weir_recipe_mail;

/* The text under a key, or else the fallback. */
const char *weir_job_text(const json_t *object, const char *key, const char *fallback);

/* One sentence about the event. It holds no text from a log. */
const char *weir_job_summary(const struct weir_action_job *job, char text[WEIR_SUMMARY_SIZE]);

struct weir_api_call {
    const char *method, *url;
    const char *headers[3][2]; /* names and values; one without a value is left out */
    const char *type, *body;   /* NULL for none */
    const char *harmless;      /* an error reply that holds this text counts as a success */
    json_t *reply;             /* set if the reply is JSON; the caller frees it */
};

int weir_api_call(const struct weir_action_job *job, struct weir_api_call *call);
