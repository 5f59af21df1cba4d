// SPDX-License-Identifier: GPL-2.0-only
/* Export files. A copy of a program has another time than its original, so an export carries
 * checksums, by which an import knows whether a profile was trained on the files that it finds. */
#include "cli/host_cli.h"

#include "core/log.h"
#include "parts/host/record.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

struct export_file {
    const char *path, *version_field, *checksum_field;
    uint64_t version;
};

static size_t files_of(const struct weir_host_profile *parsed, struct export_file files[2])
{
    const struct weir_host_key *key = &parsed->key;
    bool script = key->interpreter[0];

    files[0] = (struct export_file){script ? key->interpreter : key->path, "file_version",
                                    "file_checksum", parsed->version};
    files[1] = (struct export_file){key->path, "script_version", "script_checksum",
                                    parsed->script_version};
    return key->image ? 0 : 1 + script;
}

/* NULL unless it is a plain file that can be read. */
static json_t *checksum(const char *path)
{
    unsigned long sum = crc32(0, NULL, 0);
    unsigned char block[65536];
    WEIR_CLOSE int fd = -1;
    struct stat file;
    ssize_t size;

    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode) ||
        (fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return NULL;
    while ((size = read(fd, block, sizeof(block))) > 0)
        sum = crc32(sum, block, size);
    return size < 0 ? NULL : json_sprintf("%lld:%08lx", (long long)file.st_size, sum);
}

static int write_record(json_t *record, FILE *out, struct weir_error *error)
{
    struct weir_host_profile parsed;
    struct export_file files[2];

    if (weir_host_record_read(&parsed, record, error) < 0)
        return -EINVAL;
    for (size_t i = 0, count = files_of(&parsed, files); i < count; i++) {
        if (weir_host_file_version(files[i].path) == files[i].version)
            json_object_set_new(record, files[i].checksum_field, checksum(files[i].path));
    }
    if (json_dumpf(record, out, JSON_COMPACT) < 0 || fputc('\n', out) == EOF || fflush(out))
        return weir_fail_errno(error, "cannot write the profiles");
    return 0;
}

int weir_host_write_export(const json_t *records, const char *path, struct weir_error *error)
{
    bool named = path && strcmp(path, "-") != 0;
    FILE *out = named ? fopen(path, "we") : stdout;
    int result = 0;

    if (!out)
        return weir_fail_errno(error, "%s", path);
    for (size_t i = 0; !result && i < json_array_size(records); i++)
        result = write_record(json_array_get(records, i), out, error);
    if (named && fclose(out) && !result)
        return weir_fail_errno(error, "%s", path);
    return result;
}

/* A file that is not here yet is judged at its first start, by its size and time. */
static void fit(json_t *record, const struct export_file *file)
{
    const json_t *theirs = json_object_get(record, file->checksum_field);
    uint64_t version = weir_host_file_version(file->path);
    json_auto_t *ours = checksum(file->path);

    if (!ours)
        return;
    json_object_set_new(record, file->version_field,
                        json_sprintf("%016llx", (unsigned long long)version));
    if (theirs ? json_equal(theirs, ours) : version == file->version)
        return;
    weir_log(WEIR_LOG_WARNING,
             "%s is not the file that was trained, so its pairs go back to training", file->path);
    json_object_update_new(
        record, json_pack("{ss si si}", "state", "training", "train_count", 0, "modified_at", 0));
}

/* Skips white space and byte order marks. */
static bool has_more(FILE *file)
{
    int byte;

    do
        byte = getc(file);
    while (byte > 0 && strchr(" \t\r\n\xef\xbb\xbf", byte));
    return byte != EOF && ungetc(byte, file) != EOF;
}

static int read_record(json_t *records, FILE *file, struct weir_error *error)
{
    json_error_t syntax;
    json_auto_t *record = json_loadf(file, JSON_DISABLE_EOF_CHECK, &syntax);
    struct weir_host_profile parsed;
    struct export_file files[2];

    if (!record)
        return weir_fail(error, EINVAL, "not JSON in UTF-8: %s", syntax.text);
    if (weir_host_record_read(&parsed, record, error) < 0)
        return -EINVAL;
    if (json_array_size(records) == WEIR_HOST_PROFILES)
        return weir_fail(error, E2BIG, "there can be no more than %d", WEIR_HOST_PROFILES);
    /* A maintenance window, and the time that a file has been gone, are the other machine's. */
    json_object_update_new(record,
                           json_pack("{ss si}", "accept_until", "0000000000000000", "gone_ms", 0));
    for (size_t i = 0, count = files_of(&parsed, files); i < count; i++)
        fit(record, &files[i]);
    return json_array_append(records, record) ? weir_fail(error, ENOMEM, "out of memory") : 0;
}

int weir_host_read_export(json_t *records, const char *path, struct weir_error *error)
{
    bool named = strcmp(path, "-") != 0;
    FILE *file = named ? fopen(path, "re") : stdin;
    struct weir_error reason;
    size_t count = 0;
    int result = 0;

    if (!file)
        return weir_fail_errno(error, "%s", path);
    while (!result && has_more(file)) {
        count++;
        if (read_record(records, file, &reason) < 0)
            result = weir_fail(error, EINVAL, "%s: profile %zu: %s", path, count, reason.text);
    }
    if (!result && ferror(file))
        result = weir_fail_errno(error, "%s", path);
    if (!result && !count)
        result = weir_fail(error, EINVAL, "%s holds no profile", path);
    if (named)
        fclose(file);
    return result;
}
