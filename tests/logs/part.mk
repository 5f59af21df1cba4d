TEST_PROGRAMS += $(addprefix build/tests/logs/,writer writer.sanitized syslog_format)

build/tests/logs/writer: $(call objects,tests/logs/writer.c) build/libweirlog.so
	@mkdir -p $(@D)
	$(CC) $< -Lbuild -lweirlog -Wl,-rpath,$(abspath build) -o $@

build/tests/logs/writer.sanitized: \
	$(call sanitized,tests/logs/writer.c $(wildcard adapters/libweirlog/*.c))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -o $@

build/tests/logs/syslog_format: \
	$(call sanitized,tests/logs/syslog_format.c adapters/sources/syslog_format.c)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -o $@
