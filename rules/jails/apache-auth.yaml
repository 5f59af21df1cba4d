# Wrong names and passwords for Apache's basic and digest authentication. Apache writes the client's
# address before the message, and escapes newlines.
files: [/var/log/apache2/*error.log, /var/log/httpd/*error_log]
ports: [http, https]
protocol: all
filter:
  unwrap: yes
  datepattern: ['^\[(%a %b %d %H:%M:%S(?:\.%f)? %Y)\]', '{^LN-BEG}']
  prefregex: '^(?:\[\]| ?\S++ (?:apache2|httpd)(?:\[\d+\])?:)?+ ?\[(?:auth_basic|auth_digest)?:error\] \[pid [^\]]++\] <F-CONTENT>.++</F-CONTENT>'
  failregex:
    - '^\[(?:client|remote) <ADDR>:\d+\] AH0(?:1617|1618|1790|1794): '
