# Wrong names and passwords for nginx's auth_basic. A name cannot hold a colon, so it cannot pose
# as the client's address.
# Not from the file error.log, in which a client can forge whole lines.
syslog: {programs: nginx, prefix: no}
ports: [http, https]
protocol: all
filter:
  unwrap: yes
  datepattern: '^%Y/%m/%d %H:%M:%S'
  prefregex: '^(?:\S+ nginx: \S+ \S+)? \[error\] \d+#\d+: \*\d+ <F-CONTENT>.++</F-CONTENT>'
  failregex:
    - '^user "<F-USER>[^:]*</F-USER>": password mismatch, client: <ADDR>, server: '
    - '^user "<F-USER>[^:]*</F-USER>" was not found in "[^":]*", client: <ADDR>, server: '
