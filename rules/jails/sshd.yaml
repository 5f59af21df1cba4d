# Failed logins to OpenSSH. A user name may hold anything, so each expression is tied to the start
# of the message, and takes the address from the end, where sshd writes it.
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
