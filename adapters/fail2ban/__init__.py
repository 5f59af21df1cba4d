"""Converts fail2ban's jails, filters and live bans for weir."""
