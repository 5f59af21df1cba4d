// SPDX-License-Identifier: GPL-2.0-only
/*
 * syslog_format SEED: cuts standard input as a syslog stream that arrives in pieces of random size,
 * and prints each message's host, program, pid and text in hexadecimal. Every buffer has its exact
 * size, so that the sanitizer sees a read beyond it.
 */
#include "sources/syslog_format.h"

#include <assert.h>
#include <string.h>

#define BUFFER_SIZE (2 * WEIR_SYSLOG_MAX)

static void print_part(struct weir_text part, char ending)
{
    for (size_t i = 0; i < part.length; i++)
        printf("%02x", (unsigned char)part.start[i]);
    putchar(ending);
}

static char *exact_copy(const char *bytes, size_t size)
{
    char *copy = size <= BUFFER_SIZE ? malloc(WEIR_MAX(size, 1)) : NULL;

    assert(copy);
    return memcpy(copy, bytes, size);
}

static void print_message(struct weir_text message)
{
    WEIR_FREE char *copy = exact_copy(message.start, message.length);
    struct weir_log_entry entry = weir_syslog_parse((struct weir_text){copy, message.length});

    print_part(entry.host, ',');
    print_part(entry.program, ',');
    print_part(entry.pid, ',');
    print_part(entry.message, '\n');
}

int main(int argc, char **argv)
{
    static char buffer[BUFFER_SIZE];
    struct weir_syslog_framer framer = {0};
    unsigned seed = strtoul(argv[argc - 1], NULL, 10);
    size_t used = 0, size;

    do {
        size = fread(buffer + used, 1, 1 + rand_r(&seed) % (used > 1000 ? 30000 : 40), stdin);

        WEIR_FREE char *copy = exact_copy(buffer, used + size);
        struct weir_text rest = {copy, used + size}, message;
        enum weir_syslog_frame frame;

        while ((frame = weir_syslog_cut(&framer, &rest, size == 0, &message))) {
            if (frame == WEIR_SYSLOG_TOO_LONG)
                puts("too long");
            else
                print_message(message);
        }
        assert(rest.length <= WEIR_SYSLOG_MAX + 16);
        memcpy(buffer, rest.start, used = rest.length);
    } while (size > 0);
    return 0;
}
