/* SPDX-License-Identifier: GPL-2.0-only */
/* How Suricata's alerts reach the jails. Each plugin listens in run-dir on a SOCK_SEQPACKET socket
 * with this suffix. A client that sends this byte gets each later alert as one message:
 *
 *   {"sid": 1, "severity": 2, "action": "drop", "handshake": true, "tunnel": false, "client": 0,
 *    "ends": [{"ip": "192.0.2.1", "home": false, "target": false}, {...}],
 *    "class": "bad-unknown", "message": "...", "metadata": ["confidence High", ...]}
 *
 * The packet's source comes first, and client is the index of the end that opened the flow.
 * WEIR_FEED_ASK_CLASSES gets the classes that Suricata knows, once it has loaded its rules:
 *
 *   {"classes": ["bad-unknown", ...]}
 *
 * Nothing else that a client sends has any effect. */
#pragma once

#define WEIR_FEED_SUFFIX ".alerts.sock"
#define WEIR_FEED_SUBSCRIBE 'S'
#define WEIR_FEED_ASK_CLASSES 'C'
#define WEIR_FEED_MESSAGE_MAX 16384 /* of an alert */
#define WEIR_FEED_CLASSES_MAX 32768
