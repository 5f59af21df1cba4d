# Failed logins and second factors in Nextcloud's JSON log. The expression steps over whole strings,
# so that none can pose as a key.
files: [/var/www/nextcloud/data/nextcloud.log, /var/log/nextcloud/nextcloud.log]
ports: [http, https]
protocol: all
filter:
  unwrap: yes
  # ISO 8601, the default logdateformat, and the one in config.sample.php. The default zone is UTC.
  datepattern:
    - '"time":"(%Y-%m-%d[T ]%H:%M:%S(?:\.%f)?(?:%z)?)"'
    - '"time":"(%B %d, %Y %H:%M:%S)"'
  logtimezone: UTC
  failregex:
    - '^(?:(?:(?:\w{3} [ \d]\d [\d:]{8}|\d{4}-\S++) )?\S++ [Nn]extcloud(?:\[\d+\])?: )?\{(?:"\w+":(?:"(?:[^"\\]|\\.)*+"|\w+),)*?"remoteAddr":"<ADDR>",(?:"\w+":(?:"(?:[^"\\]|\\.)*+"|\w+),)*?"message":"(?:Login|Two-factor challenge) failed: '
