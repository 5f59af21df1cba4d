TEST_PROGRAMS += build/tests/jail/tally

build/tests/jail/tally: $(call sanitized,tests/jail/tally.c \
	$(addprefix plugin/,jail/tally.c jail/prefixes.c core/address.c core/util.c))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -o $@
