# Bans an address from all ports for a week, once the other jails have banned it five times in a day.
banned-by: all
maxretry: 5
findtime: 1d
bantime: 1w
