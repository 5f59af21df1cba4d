TEST_PROGRAMS += build/tests/logs/writer build/tests/logs/syslog_format

build/tests/logs/writer: $(call sanitized,tests/logs/writer.c $(wildcard adapters/libweirlog/*.c))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -o $@

build/tests/logs/syslog_format: \
	$(call sanitized,tests/logs/syslog_format.c adapters/sources/syslog_format.c)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -o $@
