# weir's settings in the container; see docs/reference/settings.md.
weir:
  # Not below /sys, where Docker's AppArmor profile forbids writing.
  pin-dir: /bpf/weir
  # With this section Suricata starts the daemon, which enforces the stored bans after a reboot.
  ban:
    # Never banned. List the addresses from which you log in.
    allow: [127.0.0.0/8]
