# Wrong passwords, attempts to relay and broken SMTP at Postfix. Each expression ends its search for
# the address before any text of the client's. Other refusals also hit honest mail servers.
files: [/var/log/mail.log, /var/log/maillog]
journal:
  match: _SYSTEMD_UNIT=postfix.service _SYSTEMD_UNIT=postfix@-.service
  fallback: yes
ports: [smtp, 465, 587]
protocol: tcp
filter:
  unwrap: yes
  datepattern: '{^LN-BEG}'
  prefregex: '^\s*+(?:\S++(?<!:) )?postfix[\w-]*+(?:/[\w-]+)?/smtpd\[\d+\]: <F-CONTENT>.++</F-CONTENT>'
  failregex:
    - '^warning: [^\s\[]++\[<ADDR>\](?::\d+)?: SASL \S+ authentication failed(?!: (?:Connection lost to authentication server|generic failure|Temporary))'
    - '^NOQUEUE: reject: RCPT from [^\s\[]++\[<ADDR>\](?::\d+)?: [45]54 [45]\.7\.1 <.*>: Relay access denied; '
    - '^warning: non-SMTP command from [^\s\[]++\[<ADDR>\]'
