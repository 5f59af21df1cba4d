/* SPDX-License-Identifier: GPL-2.0-only */
/* Asking the kernel for links, addresses and routes. */
#pragma once

#include "core/util.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

/* Calls back for each entry of a table. header is the request's own, such as a struct rtmsg.
 * Fails with EINTR if the table changed meanwhile. */
int weir_netlink_dump(uint16_t type, const void *header, size_t size, mnl_cb_t callback,
                      void *data);

/* Is called for each next hop of a route. gateway may be NULL. */
typedef void weir_hop_visitor(unsigned int ifindex, int family, const void *gateway, void *data);
void weir_netlink_hops(const struct nlmsghdr *route, weir_hop_visitor *visit, void *data);

/* A descriptor that becomes readable when a link, address, route or tc filter changes. */
int weir_netlink_watch(void);

/* Drains that descriptor, and says whether anything changed. */
bool weir_netlink_changed(int watch);
