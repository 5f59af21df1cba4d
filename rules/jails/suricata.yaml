# Bans outside hosts that open a TCP connection, on which Suricata sees attacks.
# See docs/guide/suricata.md.
# It chooses by class, since severity 1 also covers mere breaches of policy.
suricata:
  direction: incoming
  classes:
    - attempted-admin
    - attempted-user
    - successful-admin
    - successful-user
    - web-application-attack
maxretry: 3
findtime: 10m
bantime: 1h
