// SPDX-License-Identifier: GPL-2.0-only
/* What comes back from a block list's reader, and from Cloudflare. */
#include "fuzz.h"

#include "cli/list_reader.h"
#include "core/http/http.h"
#include "worker/action/recipe.h"

#define RULES "https://rules.invalid/rules"

static struct input reply;

/* Two counts, a line for the error, and the prefixes. */
TARGET(list_answer)
{
    struct weir_prefix_set set = {0};
    struct weir_error error = {""};
    uint32_t counts[2] = {take_number(&input, 1), take_number(&input, 1)};
    struct input text = take_until(&input, "\n");
    WEIR_FCLOSE FILE *answer =
        fmemopen(NULL, sizeof(counts) + sizeof(error) + input.size + 1, "w+");

    take_into(&text, &error, sizeof(error));
    fwrite(counts, sizeof(counts), 1, answer);
    fwrite(&error, sizeof(error), 1, answer);
    fwrite(input.at, 1, input.size, answer);
    CHECK(!fseek(answer, 0, SEEK_SET));

    int result = weir_list_take_answer(answer, &set, &error);

    CHECK(result >= 0 || (*error.text && !strpbrk(error.text, "\n\r\x1b")));
    for (size_t i = 0; result >= 0 && i < set.list.count; i++) {
        char written[WEIR_PREFIX_SIZE];
        struct weir_prefix again;

        weir_prefix_text(&set.list.items[i], written);
        CHECK(weir_prefix_parse(written, strlen(written), &again));
        CHECK(!memcmp(&again, &set.list.items[i], sizeof(again)));
    }
    free(set.list.items);
}

/* A reply can name only a rule to delete, and no other URL. */
int __wrap_weir_api_call(const struct weir_action_job *job, struct weir_api_call *call)
{
    const char *id = call->url + strlen(RULES "/");

    if (!strcmp(call->method, "GET")) {
        call->reply = json_loadb(reply.at, reply.size, 0, NULL);
        return 0;
    }
    CHECK(!strcmp(call->method, "DELETE") && !strncmp(call->url, RULES "/", strlen(RULES "/")));
    CHECK(*id && !id[strspn(id, "0123456789abcdef")]);
    return 0;
}

TARGET(cloudflare)
{
    json_auto_t *event = json_pack("{s:s, s:s}", "address", "192.0.2.1", "host", "web");
    struct weir_error error;

    CHECK(weir_curl.free || !weir_http_load(&error));
    reply = input;
    weir_recipe_cloudflare(
        &(struct weir_action_job){.event = event, .url = RULES, .secret = "key"});
}
