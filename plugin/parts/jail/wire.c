// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/wire.h"

#include <string.h>
#include <sys/socket.h>

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

bool weir_bytes_add(struct weir_bytes *bytes, const void *data, size_t size)
{
    if (!WEIR_RESERVE(*bytes, bytes->count + size))
        return false;
    if (size)
        memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
    return true;
}

bool weir_report_add(struct weir_bytes *bytes, const struct weir_report_record *record,
                     const char *text)
{
    return WEIR_RESERVE(*bytes, bytes->count + sizeof(*record) + record->size) &&
           weir_bytes_add(bytes, record, sizeof(*record)) &&
           weir_bytes_add(bytes, text, record->size);
}

int weir_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

        if (written < 0)
            return -errno;
        done += written;
    }
    return 0;
}

int weir_wire_send(int channel, int result, const char *text, int fd)
{
    union rights rights = {0};
    int32_t code = result;
    struct iovec parts[] = {{&code, sizeof(code)},
                            {(void *)text, strnlen(text, WEIR_MAX_SOURCE_NAME - 1)}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = WEIR_COUNT(parts)};

    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof(fd));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
        message.msg_control = &rights;
        message.msg_controllen = sizeof(rights);
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int weir_wire_receive(int channel, struct weir_fd_message *message, int *fd)
{
    union rights rights = {0};
    struct iovec part = {message, sizeof(*message) - 1};
    struct msghdr header = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof(rights)};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel, &header, MSG_CMSG_CLOEXEC));

    *fd = -1;
    if (size < (ssize_t)sizeof(message->result))
        return -EPIPE;
    message->text[size - sizeof(message->result)] = '\0';
    if (CMSG_FIRSTHDR(&header))
        memcpy(fd, CMSG_DATA(&rights.header), sizeof(*fd));
    return header.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}
