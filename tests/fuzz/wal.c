// SPDX-License-Identifier: GPL-2.0-only
/* The check of a store's write-ahead log. An input is a list of changes to one that SQLite wrote.
 */
#include "fuzz.h"

#include "core/db/wal.h"

#include <fcntl.h>
#include <sqlite3.h>

#define HEADER 32
#define FRAME (24 + 4096)
#define FRAMES 4 /* each of which is a commit */
#define SIZE (HEADER + FRAMES * FRAME)

static void make_log(char log[SIZE])
{
    sqlite3 *db;

    /* For the same salts each time. */
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, 1, NULL);
    CHECK(!sqlite3_open(SCRATCH "/db", &db));
    CHECK(!sqlite3_exec(db,
                        "PRAGMA synchronous = OFF; CREATE TABLE t (n); PRAGMA journal_mode = WAL;"
                        "INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);"
                        "INSERT INTO t VALUES (3); INSERT INTO t VALUES (4)",
                        NULL, NULL, NULL));

    WEIR_CLOSE int fd = open(SCRATCH "/db-wal", O_RDONLY | O_CLOEXEC);

    CHECK(fd >= 0 && read(fd, log, SIZE) == SIZE && !sqlite3_close(db));
}

/* The size that is left, as two bytes. Then for each change a place, and the bits to turn. A log
 * that is only cut short is sound, and a wrong page with a commit behind it is not. */
TARGET(wal)
{
    static char whole[SIZE], log[SIZE];
    size_t size = take_number(&input, 2) % (SIZE + 1), place = 0;
    size_t frames = size < HEADER ? 0 : (size - HEADER) / FRAME, changes = 0;

    if (!*whole)
        make_log(whole);
    memcpy(log, whole, SIZE);
    for (; input.size; changes++) {
        place = take_number(&input, 2) % SIZE;
        log[place] = (char)(log[place] ^ (take_number(&input, 1) % 255 + 1));
    }
    write_file(SCRATCH "/wal", (struct input){log, size});

    bool damaged = weir_wal_is_damaged(SCRATCH "/wal");

    if (!memcmp(log, whole, size))
        CHECK(!damaged);
    else if (changes == 1 && place >= HEADER && (place - HEADER) % FRAME >= 24)
        CHECK(damaged == ((place - HEADER) / FRAME + 1 < frames));
}
