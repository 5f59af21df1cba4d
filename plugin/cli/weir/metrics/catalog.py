"""The metric for each counter of `weir status --json`.

A name that ends in _total is a counter, and any other is a gauge. None leaves a counter out,
because another metric has it.
"""

from typing import NamedTuple

from weir.traffic import CAUSES, KEPT


class Metric(NamedTuple):
    name: str  # after weir_
    help: str
    label: tuple[str, str] | None = None
    scale: float = 1


Catalog = dict[str, Metric | None]


def kinds(name: str, help: str, label: str, *counters: str, prefix: str = "") -> Catalog:
    """Counters that are one metric, with their names as a label."""
    return {prefix + counter: Metric(name, help, (label, counter)) for counter in counters}


# For each interface.
TRAFFIC: Catalog = {
    "seen_packets": Metric("offload_seen_packets_total", "All packets, skipped or not."),
    **dict.fromkeys(
        ("skipped_packets", "would_skip_packets"),
        Metric(
            "offload_interface_skipped_packets_total",
            "Packets that were skipped, or that an audit would have skipped.",
        ),
    ),
    **kinds(
        "offload_kept_packets_total",
        "Packets that were not skipped, by cause.",
        "cause",
        *CAUSES,
        prefix="kept_",
    ),
}

OFFLOAD: Catalog = {
    "seen_packets": None,
    **dict.fromkeys(KEPT),
    "skipped_packets": None,
    **kinds(
        "offload_skipped_packets_total",
        "Packets that Suricata did not get, by the state of their flow.",
        "reason",
        *("depth", "encrypted_depth", "encrypted", "acks", "udp", "quic", "bypassed", "no_hit"),
        "no_session",
        prefix="skipped_",
    ),
    "skipped_bytes": Metric("offload_skipped_bytes_total", "Bytes that Suricata did not get."),
    "would_skip_packets": Metric(
        "offload_would_skip_packets_total", "Packets that an audit would have skipped."
    ),
    "would_skip_bytes": Metric(
        "offload_would_skip_bytes_total", "Bytes that an audit would have skipped."
    ),
    "would_lose_alerts": Metric(
        "offload_would_lose_alerts_total", "Alerts that an audit would have lost."
    ),
    "passed_packets": Metric(
        "offload_passed_packets_total", "Packets that the kernel judged and passed to Suricata."
    ),
    "scanned_packets": Metric("offload_scanned_packets_total", "Packets that the kernel scanned."),
    "hits": Metric("offload_hits_total", "Scans that passed their packet to Suricata."),
    "repairs": Metric("offload_repairs_total", "Times that a flow was brought up to date."),
    "flows": Metric("offload_flows", "Flows in the kernel."),
    "flows_handed_over": Metric("offload_flows_handed_over_total", "Flows given to the kernel."),
    "flows_given_up": Metric("offload_flows_given_up_total", "Hand-overs that did not pay."),
    "map_full": Metric("offload_map_full_total", "Hand-overs refused for want of room."),
    "groups": Metric("offload_groups", "Rule groups compiled since the rules were loaded."),
    "group_bytes": Metric("offload_group_bytes", "Size of those rule groups."),
}

BAN: Catalog = {
    "bans": Metric("ban_stored", "Bans in the store, with expired ones not yet reclaimed."),
    "max_bans": Metric("ban_capacity", "Bans that the store admits."),
    "allowed": Metric("ban_allowed_prefixes", "Entries of the allow list."),
    "dropped_packets": Metric("ban_dropped_packets_total", "Packets of banned sources."),
}

JAIL: Catalog = {
    "lines": Metric("jail_lines_total", "Lines given to the jail's filter."),
    **kinds(
        "jail_unmatched_lines_total",
        "Lines that were ignored or refused.",
        "reason",
        *("ignored_lines", "too_long", "too_costly"),
    ),
    "failures": Metric("jail_failures_total", "Failures of addresses that can be banned."),
    **kinds(
        "jail_uncounted_failures_total",
        "Failures that led towards no ban.",
        "reason",
        *("already_banned", "ignored_addresses", "too_old", "host_names"),
    ),
    "bans": Metric("jail_bans_total", "Bans that the jail made."),
    "dry_bans": Metric("jail_dry_bans_total", "Bans that a dry run only reported."),
    "failed_bans": Metric("jail_failed_bans_total", "Bans that were refused or not stored."),
    "tracked": Metric("jail_tracked_addresses", "Addresses whose failures are in memory."),
    "evicted": Metric("jail_evicted_addresses_total", "Addresses forgotten at max-tracked."),
}

ACTION: Catalog = {
    **kinds(
        "action_events_total",
        "Bans and unbans that an action is through with.",
        "outcome",
        *("done", "failed", "dropped"),
    ),
    "retried": Metric("action_retries_total", "Tries that failed, and were followed by another."),
    "waiting": Metric("action_waiting_events", "Bans and unbans in the action's queue."),
}

_CONNECTIONS = Metric("source_connections", "Writers or Suricatas that are connected.")
_RECEIVED = Metric("source_messages_total", "Messages or alerts that the source received.")

SOURCE: Catalog = {
    "followed": Metric("source_files", "Log files that are followed."),
    "bytes": Metric("source_read_bytes_total", "Bytes read from log files."),
    "truncations": Metric("source_truncations_total", "Times that a log file was truncated."),
    **dict.fromkeys(("received", "alerts"), _RECEIVED),
    **dict.fromkeys(("connections", "writers", "connected"), _CONNECTIONS),
    "lost": Metric("source_lost_messages_total", "Messages that writers had to drop."),
    **kinds(
        "source_rejected_connections_total",
        "Connections that were turned away.",
        "reason",
        *("refused", "malformed"),
    ),
    "chosen": Metric("source_chosen_alerts_total", "Times that a jail chose an alert."),
    **kinds(
        "source_unused_alerts_total",
        "Chosen alerts that failed nobody.",
        "reason",
        *("no_outside_end", "no_handshake", "tunnelled", "other_direction"),
    ),
}

HOST: Catalog = {
    "profiles": None,
    **kinds("host_profiles", "Profiles, by state.", "state", "training", "frozen", "normal"),
    # These two fall when one profile is reset, which Prometheus would take for a restart.
    "calls": Metric("host_profile_calls", "System calls in the lives of all profiles."),
    "anomalies": Metric("host_profile_anomalies", "Anomalies in the lives of all profiles."),
    "alerting_profiles": Metric("host_alerting_profiles", "Profiles that can alert."),
    "facts": Metric("host_facts", "Facts in all profiles."),
    "facts_training": Metric("host_fact_training_profiles", "Profiles that learn their facts."),
    "facts_normal": Metric("host_fact_normal_profiles", "Profiles that alert on a new fact."),
    "fact_overflows": Metric("host_fact_overflows", "Facts that found their profile full."),
    "new_facts": Metric("host_new_facts_total", "Acts that a normal profile did not know."),
    "expired_profiles": Metric("host_expired_profiles_total", "Profiles whose files were gone."),
    "alerts": Metric("host_alerts_total", "EVE records of the host detector."),
    **kinds(
        "host_responses_total",
        "Responses to anomalies and new facts.",
        "response",
        *("delays", "stopped_execs", "kills"),
    ),
    **kinds(
        "host_errors_total",
        "What the host detector failed to see or do.",
        "kind",
        *("failed_responses", "failed_saves", "lost_events", "missed_hooks"),
        *("profiles_full", "tasks_full", "muted_facts"),
    ),
    "crowded_profiles": Metric("host_crowded_profiles", "Profiles with over 127 different calls."),
    "unloaded_profiles": Metric(
        "host_unloaded_profiles", "Saved profiles that are damaged or beyond max-profiles."
    ),
}

FLEET: Catalog = {
    "linked": None,
    "lag_ms": Metric("fleet_lag_seconds", "Age of the last change, or of silence.", scale=0.001),
    "pending": Metric("fleet_pending_records", "Records not yet read back from Redis."),
    "published": Metric("fleet_published_records_total", "Records sent to Redis."),
    "received": Metric("fleet_received_records_total", "Records taken from Redis."),
    **kinds(
        "fleet_rejected_records_total",
        "Records that were not taken.",
        "reason",
        *("refused", "malformed"),
    ),
    "catch_ups": Metric("fleet_catch_ups_total", "Times that all live bans were read."),
}

# The metrics that are not a counter of a part.
INFO = Metric("build_info", "The version of the weir command.")
WRITTEN = Metric("metrics_timestamp_seconds", "When these metrics were gathered.")
COMPLAINTS = Metric("metrics_errors", "Wrong settings and failures met while gathering them.")
UP = Metric("up", "Whether the part runs, and each of its processes answers and is on.")
PROCESSES = Metric("processes", "Processes that answer for the part. Bans need none.")
RELOADED = Metric("last_reload_successful", "Whether the daemon's last reload, if any, worked.")
DAMAGED = Metric("damaged_files", "Damaged state files that were set aside.")
ATTACHED = Metric("attached", "Whether the part's program is on the interface.")
OFFLOAD_INFO = Metric("offload_info", "The offload's mode, and the Suricata it was built for.")
PAUSED = Metric("offload_paused", "Whether `weir offload pause` is in force.")
MAP_BYTES = Metric("offload_map_bytes", "Size of the offload's maps.")
RULE_HITS = Metric("offload_rule_hits_total", "Hits of the ten costliest rules.")
BANNED = Metric("banned", "Bans in force. Beyond 256 jails, the smallest are summed as (other).")
WORKER_RESTARTS = Metric("jail_worker_restarts_total", "Times that the jails' worker ended.")
SAVED = Metric("jail_state_saved", "Whether the jails' state file can be written.")
PROBLEMS = Metric("source_problems", "Files, sockets and the like that the source cannot read.")
HOST_PAUSED = Metric("host_paused", "Whether the host detector is paused.")
