/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts the program in front of the capture sockets of this process: at XDP, or on each socket. */
#pragma once

#include "suricata/offload/kernel.h"
#include "suricata/offload/tc_hook.h"

#include <net/if.h>

enum weir_attach {
    WEIR_ATTACH_NONE,
    WEIR_ATTACH_SOCKET,
    WEIR_ATTACH_XDP_NATIVE,
    WEIR_ATTACH_XDP_GENERIC,
    WEIR_ATTACH_NFQUEUE,
};

struct weir_capture_interface {
    /* Set by the caller. */
    char name[IF_NAMESIZE];
    char copy_to[IF_NAMESIZE]; /* its copy-iface, if the kernel is to forward for Suricata */
    bool mirror;
    bool has_filter;          /* a bpf-filter is configured */
    struct weir_error reason; /* why it is not attached as asked; if set, it is left alone */
    const char *reason_code;  /* the same for programs; NULL stands for "other" */

    enum weir_attach attach;
    bool off_for_another; /* given up only because it shares flows with one that was */
    int link_fd;
    struct weir_tc_hook tc;
    size_t sockets; /* that have the filter */
    bool is_closed; /* it is attached, but Suricata has no socket on it */
};

struct weir_capture_interfaces {
    struct weir_capture_interface items[WEIR_IFACES];
    size_t count;
    int watch_fd;
    bool settled; /* Suricata has opened its sockets once, or has had the time to */
};

/* Attaches at XDP and tc, which needs the rights to load programs. Returns NULL, or an interface
 * whose reason rules the offload out. */
const struct weir_capture_interface *
weir_interfaces_attach(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel);
void weir_interfaces_detach(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel);

/* Leaves the interface's sockets alone from now on, for interface->reason. Returns false. */
bool weir_interface_give_up(struct weir_capture_interface *interface);

/* True if the capture socket has our program. */
bool weir_socket_is_filtered(int fd);

/* Call every second, from one thread: filters new sockets, and takes XDP off an interface that
 * has come to carry real traffic. False while some interface waits for its sockets. */
bool weir_interfaces_refresh(struct weir_capture_interfaces *interfaces,
                             struct weir_kernel *kernel);

const char *weir_attach_name(enum weir_attach attach);
