// SPDX-License-Identifier: GPL-2.0-only
/* The format is that of https://sqlite.org/fileformat2.html#walformat. */
#include "core/db/wal.h"

#include "core/util.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>

#define MAGIC 0x377f0682
#define PAGE_BYTES 4096

struct wal_header {
    uint32_t magic, version, page_size, checkpoint, salt[2], sum[2];
};

struct frame {
    uint32_t number, commit, salt[2], sum[2];
    uint32_t page[PAGE_BYTES / 4];
};

static void add_up(uint32_t sum[2], const void *start, size_t size, bool big_endian)
{
    const uint32_t *words = start;

    for (size_t i = 0; i < size / 4; i += 2) {
        sum[0] += (big_endian ? be32toh(words[i]) : le32toh(words[i])) + sum[1];
        sum[1] += (big_endian ? be32toh(words[i + 1]) : le32toh(words[i + 1])) + sum[0];
    }
}

static bool agrees(const uint32_t sum[2], const uint32_t stored[2])
{
    return sum[0] == be32toh(stored[0]) && sum[1] == be32toh(stored[1]);
}

/* Returns the number of the first frame that is lost, from 1, or 0 if no commit is lost. */
static size_t find_damage(const char *path)
{
    WEIR_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct wal_header header;
    struct frame frame;
    uint32_t sum[2] = {0};
    size_t sound = 0, lost_commits = 0;

    if (fd < 0 || read(fd, &header, sizeof(header)) != sizeof(header))
        return 0;

    bool big_endian = be32toh(header.magic) & 1;

    add_up(sum, &header, offsetof(struct wal_header, sum), big_endian);

    bool headed = (be32toh(header.magic) & ~1U) == MAGIC && agrees(sum, header.sum);
    bool whole = headed;

    if (headed && be32toh(header.page_size) != PAGE_BYTES)
        return 0;
    while (read(fd, &frame, sizeof(frame)) == sizeof(frame)) {
        /* Frames with another salt are left over from before a checkpoint. */
        bool current = !headed || !memcmp(frame.salt, header.salt, sizeof(frame.salt));

        if (whole) {
            add_up(sum, &frame, offsetof(struct frame, salt), big_endian);
            add_up(sum, frame.page, sizeof(frame.page), big_endian);
        }
        whole = whole && current && agrees(sum, frame.sum);
        sound += whole;
        lost_commits += !whole && current && frame.commit;
    }
    /* A writer that is killed can leave one commit behind a broken frame. */
    return lost_commits > headed ? sound + 1 : 0;
}

/* A writer may overtake one reading, but does not leave the same frame broken for two. */
bool weir_wal_is_damaged(const char *path)
{
    size_t first = find_damage(path);

    return first && find_damage(path) == first;
}
