# All that sshd.yaml counts, and for servers that take only keys: connections that end without a
# login after naming a user, and clients that speak no usable SSH. A connection that only looks at
# the port or the host key, as monitoring does, is no failure.
files: [/var/log/auth.log, /var/log/secure]
journal:
  match: _UID=0 SYSLOG_IDENTIFIER=sshd SYSLOG_IDENTIFIER=sshd-session SYSLOG_IDENTIFIER=sshd-auth
  fallback: yes
ports: [ssh]
protocol: tcp
filter:
  unwrap: yes
  datepattern: '{^LN-BEG}'
  prefregex: '^\s*+(?:(?:\S++(?<!:) )?sshd(?:-session|-auth)?(?:\[\d+\])?: )?+(?:error: )?+<F-CONTENT>.++</F-CONTENT>'
  failregex:
    # What follows "ssh2: " is the client's text.
    - '^Failed (?:password|keyboard-interactive(?:/pam)?) for (?:invalid user )?<F-USER>[^:]*(?:(?<! ssh2):[^:]*)*</F-USER> from <ADDR> port \d+(?: ssh2)? *$'
    - '^Invalid user <F-USER>.*</F-USER> from <ADDR>(?: port \d+)?(?: \[preauth\])? *$'
    - '^PAM: (?:Authentication failure|User not known to the underlying authentication module) for (?:illegal user )?<F-USER>.*</F-USER> from <HOST> *$'
    - '^maximum authentication attempts exceeded for (?:invalid user )?<F-USER>.*</F-USER> from <ADDR> port \d+ ssh2(?: \[preauth\])? *$'
    - '^User <F-USER>\S+</F-USER> from <HOST> not allowed because '
    - '^ROOT LOGIN REFUSED FROM <ADDR> port \d+(?: \[preauth\])? *$'
    - '^(?:Connection (?:closed|reset) by|Disconnected from) authenticating user <F-USER>\S+</F-USER> <ADDR> port \d+ \[preauth\] *$'
    - '^Unable to negotiate with <ADDR> port \d+: no matching (?:key exchange method|cipher|MAC) found'
    - '^banner exchange: Connection from <ADDR> port \d+: invalid format *$'
    - '^(?:fatal: )?Timeout before authentication for (?:connection from )?<ADDR> (?:port \d+|to \S+, pid = \d+) *$'
