# libFuzzer targets: see docs/fuzzing.md.
.PHONY: fuzz
FUZZ_DIR ?= build/fuzz
FUZZ_FLAGS ?= -O1 -gline-tables-only -fsanitize=fuzzer-no-link $(SANITIZE) \
	-fno-sanitize-coverage=stack-depth
FUZZ_COMPILE = $(CLANG) $(C_FLAGS) -Wno-missing-field-initializers $(FUZZ_FLAGS) -MD -MP

# Only the parsers are built again, with the sanitizers. The rest is linked as weir has it.
FUZZED := $(wildcard $(addsuffix .c,tests/fuzz/* plugin/worker/filter/* plugin/*/settings plugin/parts/* plugin/*/record \
	$(addprefix plugin/core/,address control db/wal eve_text log text tree*) \
	$(addprefix plugin/parts/ban/,list terms) plugin/cli/ban_serve plugin/suricata/offload/classic \
	$(addprefix plugin/parts/fleet/,hub redis remote) $(addprefix plugin/parts/host/,commands replay script) \
	$(addprefix plugin/parts/jail/,grant judge ledger nodes prefixes presets reports state tally wire) \
	$(addprefix plugin/parts/seccomp/,compile filter json oci outcome target text verdict) \
	$(addprefix adapters/libweirlog/,link peer reader ring) \
	$(addprefix adapters/sources/,batch globs journal lines logfile shared suricata* syslog_*)))
FUZZ_OBJECTS := $(FUZZED:%.c=$(FUZZ_DIR)/%.o) \
	$(call objects,$(filter-out $(FUZZED) plugin/cli/% plugin/daemon/%,$(CLI) $(CORE)) \
	plugin/cli/cli.c)
FUZZ_WRAPPED := $(shell sed -n 's/^[a-zA-Z].*__wrap_\([a-z_]*\).*/\1/p' tests/fuzz/*.c)
FUZZ_LINK = $(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer $(FUZZ_WRAPPED:%=-Wl,--wrap=%) $^ \
	$(CLI_LIBS) -lpcap -o $@

$(FUZZ_DIR)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(FUZZ_COMPILE) -c $< -o $@

$(FUZZ_DIR)/plugin/host/script.o: FUZZ_COMPILE += -Dopen=fuzz_open_process \
	-Dfstatat=fuzz_stat_script -Dbpf_map_lookup_elem=fuzz_find_interpreter

$(FUZZ_DIR)/fuzz: $(FUZZ_OBJECTS)
	$(FUZZ_LINK)

# The same program with two bugs, to show that it finds them: a buffer that is a byte too small,
# and a prefilter that takes a character before "?" for certain.
PLANTED := plugin/core/address.o plugin/worker/filter/literals.o
$(FUZZ_DIR)/planted/%.o: %.c
	@mkdir -p $(@D)
	sed -e 's/size >= sizeof(copy)/size > sizeof(copy)/' \
		-e "s/\*at == '+' ? ONCE_OR_MORE/*at != '*' ? ONCE_OR_MORE/" $< >$(@:.o=.c)
	! cmp -s $< $(@:.o=.c)
	$(FUZZ_COMPILE) -c $(@:.o=.c) -o $@

$(FUZZ_DIR)/fuzz.planted: $(PLANTED:%=$(FUZZ_DIR)/planted/%) \
	$(filter-out $(PLANTED:%=$(FUZZ_DIR)/%),$(FUZZ_OBJECTS))
	$(FUZZ_LINK)

TEST_PROGRAMS += $(FUZZ_DIR)/fuzz $(FUZZ_DIR)/fuzz.planted

fuzz:
	@tools/install-packages build test
	@$(MAKE) $(JOBS) $(FUZZ_DIR)/fuzz $(VENV)/ready
	@$(VENV)/bin/python -B tests/fuzz/fuzzers.py $(FUZZ_DIR) $(or $(SECONDS),60) $(TARGET)
