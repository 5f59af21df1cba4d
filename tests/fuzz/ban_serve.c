// SPDX-License-Identifier: GPL-2.0-only
/* The requests that fail2ban's action sends to `weir ban serve`. */
#include "stand_ins.h"

#include "cli/ban.h"

/* The result is to be freed. */
static struct input serve(struct input requests)
{
    FILE *real_in = stdin, *real_out = stdout;
    char *answers;
    size_t size;

    stdin = fmemopen((void *)requests.at, requests.size, "r");
    stdout = open_memstream(&answers, &size);
    CHECK(stdin && stdout && weir_ban_serve(&(struct weir_ban_options){0}) == WEIR_EXIT_DONE);
    CHECK(!fclose(stdin) && !fclose(stdout));
    stdin = real_in;
    stdout = real_out;
    return (struct input){answers, size};
}

static void check_answer(struct input request, struct input answer)
{
    WEIR_FREE char *text = text_of(request);
    json_auto_t *asked = json_loads(text, 0, NULL);
    json_auto_t *reply = json_loadb(answer.at, answer.size, 0, NULL);
    const json_t *count = json_object_get(reply, "count");

    for (size_t i = 0; i < answer.size; i++)
        CHECK(answer.at[i] >= ' ' && !(answer.at[i] & 0x80));
    CHECK(json_object_size(reply) == 1 && (count || *text_in(reply, "error")));
    CHECK(!count || *text_in(asked, "do"));
    CHECK(!count || strcmp(text_in(asked, "do"), "add") != 0 || json_integer_value(count) == 1);
}

/* Each line gets one answer, or the action would wait for ever or take the next one's. No request
 * makes or lifts a ban of another node, or lifts one of a jail that it does not name. */
TARGET(ban_serve)
{
    const struct weir_prefix address = weir_prefix_of(AF_INET, (uint8_t[]){192, 0, 2, 1});
    const struct weir_ban_filter unnamed = {.jail = "\xff"};

    put_ban(&(struct weir_ban){address, "sshd", "another node"});
    put_ban(&(struct weir_ban){address, unnamed.jail});

    struct input answers = serve(input), rest = answers;

    while (input.size)
        check_answer(take_until(&input, "\n"), take_until(&rest, "\n"));
    CHECK(!rest.size && remove_bans(&unnamed) == 1);
    remove_bans(&(struct weir_ban_filter){.origin = ""});
    CHECK(remove_bans(&(struct weir_ban_filter){0}) == 1);
    free((void *)answers.at);
}
