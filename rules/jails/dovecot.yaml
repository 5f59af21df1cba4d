# Connections to Dovecot that end after wrong passwords, each counted once. A user name may hold
# anything, so the address is the last that follows one.
files: [/var/log/mail.log, /var/log/maillog, /var/log/dovecot.log]
journal:
  match: _SYSTEMD_UNIT=dovecot.service
  fallback: yes
ports: [110, 143, 465, 587, 993, 995, 4190]
protocol: tcp
filter:
  unwrap: yes
  datepattern: '{^LN-BEG}'
  prefregex: '^\s*+(?:(?:\S++(?<!:) )?dovecot(?:\[\d+\])?: )?+(?:imap|pop3|submission|managesieve)-login: <F-CONTENT>.++</F-CONTENT>'
  failregex:
    - '^[^<]*\(auth failed, \d+ attempts[^<]*: user=<<F-USER>.*</F-USER>>, (?:method=[\w-]+, )?rip=<ADDR>, lip='
