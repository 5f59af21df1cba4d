# Clients that nginx's limit_req or limit_conn turned away. One page can cause many of these.
# Not from the file error.log, in which a client can forge whole lines.
syslog: {programs: nginx, prefix: no}
ports: [http, https]
protocol: all
maxretry: 50
findtime: 1m
filter:
  unwrap: yes
  datepattern: '^%Y/%m/%d %H:%M:%S'
  prefregex: '^(?:\S+ nginx: \S+ \S+)? \[[a-z]+\] \d+#\d+: \*\d+ <F-CONTENT>.++</F-CONTENT>'
  failregex:
    - '^limiting requests, excess: [\d.]+ by zone "[^"]*", client: <ADDR>, server: '
    - '^limiting connections by zone "[^"]*", client: <ADDR>, server: '
