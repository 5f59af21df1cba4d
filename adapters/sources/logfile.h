/* SPDX-License-Identifier: GPL-2.0-only */
/* One open log file, whatever its name is by now, and how far it has been read. */
#pragma once

#include "sources/lines.h"

#define WEIR_LOGFILE_HEAD 1024

/* The start of a file tells it from another under the same inode, and from what it was before. */
struct weir_file_mark {
    off_t offset;
    unsigned head_size;
    uint64_t head_hash;
    bool skipping;
};

struct weir_logfile {
    int fd;
    dev_t device;
    ino_t inode;
    char *path; /* as last seen */
    struct weir_stream *stream;
    struct weir_file_mark mark;
    struct weir_file_mark former; /* before it was last truncated */
    off_t backlog_end;
    bool resumed;  /* the backlog goes on from where an earlier worker stopped */
    off_t size;    /* at the last read */
    bool examined; /* by this worker: a truncation seen before that lies in the past */
    bool truncated, utf16;
    /* The file is new or was truncated, so what comes at first may be a copy of old lines. */
    bool fresh;
    double fresh_until;          /* 0 while it is empty */
    struct weir_file_mark known; /* of lines that were read before, here or in another file */
};

/* Whether the file begins as the mark says. Never so for the mark of an empty file. */
bool weir_logfile_fits(const struct weir_logfile *file, const struct weir_file_mark *mark);

/* The mark of the file at offset 0. False if the file is empty. */
bool weir_logfile_head(const struct weir_logfile *file, struct weir_file_mark *mark);

/* Starts at the first line that begins at or after the offset. */
void weir_logfile_seek(struct weir_logfile *file, off_t offset);

/* Delivers the next buffer of lines, and returns the bytes consumed. After a truncation it only
 * starts over and sets the flag. With last, a line without its newline counts too. */
ssize_t weir_logfile_read(struct weir_logfile *file, bool last);

/* False unless a position is stored for this inode, on any device: their numbers can change. */
bool weir_logfile_recall(const struct weir_logfile *file, struct weir_source *source,
                         struct weir_file_mark *mark);
void weir_logfile_save(const struct weir_logfile *file, struct weir_source *source);

#define WEIR_LOGFILE_KEY_SIZE 48
const char *weir_logfile_key(const struct weir_logfile *file, char key[WEIR_LOGFILE_KEY_SIZE]);
