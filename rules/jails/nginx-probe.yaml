# Searches for secrets and admin pages that are not there, in an access log of the combined or
# common format, perhaps with the virtual host first. nginx escapes quotes, so the first one opens
# the request.
files: [/var/log/nginx/*access.log]
ports: [http, https]
protocol: all
filter:
  unwrap: yes
  datepattern: '^[^"]*?\[(%d/%b/%Y:%H:%M:%S %z)\] "**'
  prefregex: '^(?:(?:(?:\w{3} [ \d]\d [\d:]{8}|\d{4}-\S++) )?\S++ nginx: )?(?:\S++ )??<ADDR> - [^"]*+"[A-Z]+ <F-CONTENT>[^ "?]*+</F-CONTENT>[^"]*+" (?:40[034]|444) '
  failregex:
    - '/\.(?:env|git|svn|aws|ssh|htpasswd|DS_Store)(?:[/.]|$)'
    - '(?i)/(?:wp-login|wp-config|xmlrpc|eval-stdin|phpinfo|adminer)\.php'
    - '(?i)/(?:phpmyadmin|cgi-bin|actuator|boaform)(?:/|$)'
    - '(?i)(?:\.\.|%2e%2e)(?:/|%2f)'
