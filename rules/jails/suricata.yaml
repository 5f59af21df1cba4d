# Bans outside hosts at which Suricata sees attacks over TCP. See docs/guide/suricata.md.
# It chooses by class, since severity 1 also covers mere breaches of policy.
suricata:
  classes:
    - attempted-admin
    - attempted-user
    - successful-admin
    - successful-user
    - web-application-attack
maxretry: 3
findtime: 10m
bantime: 1h
