# Failed logins and second factors in Nextcloud's JSON log. The expression steps over whole strings,
# so that none can pose as a key.
files: [/var/www/nextcloud/data/nextcloud.log, /var/log/nextcloud/nextcloud.log]
ports: [http, https]
protocol: all
filter:
  unwrap: yes
  datepattern: '"time":"(%Y-%m-%dT%H:%M:%S%z)"'
  failregex:
    - '^(?:\S+ Nextcloud(?:\[\d+\])?: )?\{(?:"\w+":(?:"(?:[^"\\]|\\.)*+"|\w+),)*?"remoteAddr":"<ADDR>",(?:"\w+":(?:"(?:[^"\\]|\\.)*+"|\w+),)*?"message":"(?:Login|Two-factor challenge) failed: '
