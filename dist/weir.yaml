# weir's settings; see weir.yaml(5). A section that /etc/suricata/suricata.yaml sets under weir: is
# taken from there instead. Bans by command or through fail2ban, and the offload, need none.
#
# To start the daemon, turn on ban, jails, host or fleet below. Then:
#     weir run --check && systemctl enable --now weir
# After a later change:
#     systemctl reload weir

weir:
  # See weir-bans(7).
  #ban:
  #  # By default, those with a default route. Named ones are covered earlier at boot.
  #  interfaces: [eth0]
  #  # Never banned. List the addresses from which you log in.
  #  allow: [192.0.2.0/24]

  # See weir-jails(7). `weir import fail2ban` converts fail2ban's.
  #jails:
  #  sshd: {preset: sshd}
  #  probes: {preset: nginx-probe}
  #  attacks: {preset: suricata}

  # See weir-actions(7).
  #actions:
  #  mail: {recipe: mail, to: root}

  # See weir-host(7).
  #host:
  #  cgroups: [/system.slice/nginx.service]
  #  # Alert on new programs, ports and folders, but not on a new order of system calls.
  #  sequence-alerts: no

  # See weir-fleet(7).
  #fleet:
  #  redis: redis.example.org:6379
  #  tls: yes
  #  publish: [sshd]

  # Read by the plugin when Suricata starts; see weir-offload(7).
  #offload:
  #  # audit skips nothing, and reports what exact would have skipped.
  #  mode: exact
  #  # Interfaces that get only copies of traffic, and so can use XDP.
  #  mirror: [eth1]
