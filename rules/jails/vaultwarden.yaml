# Wrong passwords, second factors and admin tokens at Vaultwarden, with LOG_FILE set. The address
# comes before the user's name. See docs/guide/jails.md for what a client can forge.
files: [/var/log/vaultwarden/*.log]
ports: [http, https]
protocol: all
filter:
  unwrap: yes
  datepattern: ['^\[(%Y-%m-%d[ T]%H:%M:%S(?:\.%f)?(?:%z)?)\]', '{^LN-BEG}']
  prefregex: '^ ?(?:\S++ vaultwarden(?:\[\d+\])?: )?+\[[^\]]*+\]\[(?:error|vaultwarden::[\w:]++)\]\[ERROR\] <F-CONTENT>.++</F-CONTENT>'
  failregex:
    - '^Username or password is incorrect\. Try again\. IP: <ADDR>\. Username: '
    - '^Invalid admin token\. IP: <ADDR>\s*$'
    - '^Token is invalid! IP: <ADDR>\s*$'
    - '^Invalid TOTP code! Server time: [\d :.-]+ UTC IP: <ADDR>\s*$'
