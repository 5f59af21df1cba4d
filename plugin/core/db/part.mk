# Like db.c, these need SQLite, which stays out of Suricata.
CLI += $(wildcard plugin/core/db/*.c)
