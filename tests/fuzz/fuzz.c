// SPDX-License-Identifier: GPL-2.0-only
/* One program for all targets: fuzz --target=NAME [libFuzzer's options]. Alone, it lists them. */
#include "fuzz.h"

#include "core/log.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <time.h>
#include <zlib.h>

#define OPTION "--target="

static struct {
    const char *name;
    fuzz_target *run;
} targets[64];
static size_t target_count;
static fuzz_target *chosen;
static char scratch[PATH_MAX];
static FILE *digests;

void add_target(const char *name, fuzz_target *target)
{
    CHECK(target_count < WEIR_COUNT(targets));
    targets[target_count].name = name;
    targets[target_count++].run = target;
}

void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: wrong answer: %s\n", file, line, condition);
    abort();
}

struct input take_bytes(struct input *input, size_t size)
{
    struct input taken = {input->at, WEIR_MIN(size, input->size)};

    input->at += taken.size;
    input->size -= taken.size;
    return taken;
}

void take_into(struct input *input, void *to, size_t size)
{
    struct input taken = take_bytes(input, size);

    memset(mempcpy(to, taken.at, taken.size), 0, size - taken.size);
}

uint64_t take_number(struct input *input, size_t size)
{
    uint64_t number = 0;

    take_into(input, &number, size);
    return number;
}

struct input take_until(struct input *input, const char *separator)
{
    const char *found = memmem(input->at, input->size, separator, strlen(separator));
    struct input taken = take_bytes(input, found ? (size_t)(found - input->at) : input->size);

    take_bytes(input, strlen(separator));
    return taken;
}

char *copy_of(struct input input)
{
    char *copy = malloc(input.size);

    CHECK(copy);
    return memcpy(copy, input.at, input.size);
}

char *text_of(struct input input)
{
    char *text = strndup(input.at, input.size);

    CHECK(text);
    return text;
}

void write_file(const char *path, struct input content)
{
    /* Some file systems flush a file that is truncated to nothing and written again. */
    WEIR_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    CHECK(fd >= 0 && write(fd, content.at, content.size) == (ssize_t)content.size);
    CHECK(!ftruncate(fd, (off_t)content.size));
}

struct weir_node *tree_of(const char *text)
{
    struct weir_error error;
    struct weir_node *tree;

    CHECK(!weir_tree_parse(text, "the target", &tree, &error));
    return tree;
}

const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

bool is_utf8(const char *text, size_t size)
{
    json_auto_t *string = json_stringn(text, size);

    return string;
}

static void check_log_line(enum weir_log_level level, const char *line)
{
    CHECK(!strpbrk(line, "\n\r\x1b"));
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_scratch(void)
{
    const char *parent = getenv("TMPDIR");

    snprintf(scratch, sizeof(scratch), "%s/weir-fuzz-XXXXXX", parent ? parent : P_tmpdir);
    CHECK(mkdtemp(scratch) && !atexit(remove_scratch));

    WEIR_CLOSE int fd = open(scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    CHECK(fd >= 0 && dup2(fd, SCRATCH_FD) == SCRATCH_FD);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *first = *argc > 1 ? (*argv)[1] : "", *digests_path = getenv("FUZZ_DIGESTS");

    for (size_t i = 0; i < target_count; i++) {
        if (*argc == 1)
            puts(targets[i].name);
        else if (!strncmp(first, OPTION, strlen(OPTION)) &&
                 !strcmp(first + strlen(OPTION), targets[i].name))
            chosen = targets[i].run;
    }
    if (!chosen && *argc > 1)
        fputs("Usage: fuzz " OPTION "NAME [OPTION...] [INPUT...]; alone, it lists the names\n",
              stderr);
    if (!chosen)
        exit(*argc > 1 ? 2 : 0);
    make_scratch();
    CHECK(!digests_path || (digests = fopen(digests_path, "w")));
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    json_object_seed(1);
    weir_log_to(check_log_line);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (digests)
        fprintf(digests, "%08lx\n", crc32(0, data, size));
    chosen((struct input){(const char *)data, size});
    return 0;
}
