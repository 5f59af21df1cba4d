TEST_PROGRAMS += build/tests/jail/tally build/tests/jail/reports

build/tests/jail/tally: $(call sanitized,tests/jail/tally.c \
	$(addprefix plugin/,jail/tally.c jail/prefixes.c core/address.c core/util.c))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -o $@

build/tests/jail/reports: \
	$(call sanitized,tests/jail/reports.c $(filter-out plugin/cli/%,$(CLI)) $(CORE))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ $(CLI_LIBS) -o $@
