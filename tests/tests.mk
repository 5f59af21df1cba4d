# The tests, the linters and the programs that they need; included by the Makefile.

.PHONY: test test-full test-programs servers lint fuzz soak
.PHONY: live-tests spare-tests
VENV := .cache/venv
KERNEL := .cache/vmlinuz-6.1 .cache/modules-6.1
C_TESTS := $(patsubst tests/offload/c/%.c,%,$(wildcard tests/offload/c/test_*.c))
PYTEST = $(VENV)/bin/pytest $(FULL)
# One run of pytest each: a folder, or a file of the two largest. The longest start first.
GROUPS := $(wildcard tests/test_*.py tests/offload/test_*.py tests/ban/test_*.py) \
	$(filter-out tests/offload tests/ban,$(patsubst %/,%,$(sort $(dir $(wildcard tests/*/test_*.py)))))
offload_tests = $(patsubst %,tests/offload/test_%.py,$(1))
# Not the tests on the corpus: Suricata takes a pause in decompressing HTTP for a compression bomb.
OFFLINE_GROUPS := tests/snort $(call offload_tests,kernel sessions tunnels) tests/seccomp \
	tests/filter tests/fuzz $(call offload_tests,verify rule_reading cli eve)
LIVE_GROUPS := $(call offload_tests,live operation) tests/ban/test_ban_fail2ban.py \
	$(addprefix tests/,faults fleet host engine jail)
LIVE_GROUPS += $(filter-out $(LIVE_GROUPS) $(OFFLINE_GROUPS),$(GROUPS))
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
sanitized = $(patsubst %.c,build/sanitized/%.o,$(1))
TEST_PROGRAMS := $(addprefix build/tests/,$(C_TESTS) $(C_TESTS:%=%.sanitized) weir.sanitized \
	queue_driver queue_driver.sanitized split_driver split_driver.sanitized \
	step.so stall.so host-player host-subject jail/offenders jail/reports seccomp-probe seccomp-bitmap \
	logs/writer logs/writer.sanitized logs/syslog_format) \
	build/fuzz/fuzz build/fuzz/fuzz.planted .cache/prometheus/ready

# Debian's python3, which the packages use. A version manager's shim adds 0.1 s to each start.
test test-full: export PATH := /usr/bin:$(PATH)
test-full: export FULL := --full
test test-full:
	$(need_root)
	@tools/install-packages build install deb traffic test $(if $(FULL),full)
	@$(MAKE) -s -j$$(($$(nproc) + 2)) test-programs # two more, which wait for downloads
ifneq ($(PYTEST_FLAGS),)
	@$(MAKE) $(JOBS) lint
	$(PYTEST) $(PYTEST_FLAGS)
else
	@rm -rf build/logs && mkdir build/logs
	@$(MAKE) -s -k -j2 live-tests spare-tests || { grep -rhE '^(FAILED|ERROR) ' build/logs; exit 1; }
endif

# Without MAKEFLAGS, each of the two has a number of jobs of its own.
side_by_side = MAKEFLAGS= $(1) $(MAKE) -s -k --output-sync=target

# The live tests mostly wait, but must not be kept waiting.
live-tests:
	$(call side_by_side) -j3 $(LIVE_GROUPS:%=pytest/%)

# These get only the CPU that the live tests leave. The linters go first, as they have no timeouts.
spare-tests:
	$(call side_by_side,chrt --idle 0) -j$$(nproc) QUICK=$(if $(FULL),,yes) \
		lint $(OFFLINE_GROUPS:%=pytest/%)

# The log is kept, so that failures can be named again at the end.
NICE := nice -n 3
pytest/%:
	@log=build/logs/$(subst /,-,$*); mkdir -p build/logs; \
		$(NICE) $(PYTEST) -q -p no:cacheprovider --durations-min=5 $* >$$log 2>&1; \
		status=$$?; echo "$*:"; cat $$log; exit $$status

# How much these skip depends on Suricata's keeping up with live transfers.
pytest/tests/offload/test_live.py: NICE :=

test-programs: engines $(VENV)/ready $(KERNEL) servers $(TEST_PROGRAMS) $(BENCH_PROGRAMS)
	@$(MAKE) $(SERIES:%=broken-%)
	@# weir writes no bytecode, so each of the tests' commands would compile its modules again.
	@$(VENV)/bin/python -m compileall -q build/python/weir build/python/weir/*/ tests/lab

$(VENV)/ready: tools/requirements.txt
	@echo "weir: installing into $(VENV): $$(xargs <$<)" >&2
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install -q -r $<
	touch $@

$(KERNEL) &:
	tools/fetch-kernel $(KERNEL)

servers: $(addsuffix /ready,.cache/servers .cache/fail2ban-12 .cache/fail2ban-13)

.cache/servers/ready:
	tools/fetch-servers $(@D)

.cache/fail2ban-%/ready:
	tools/fetch-fail2ban $* $(@D)

.cache/prometheus/ready:
	tools/fetch-prometheus $(@D)

# -O1 and -g1 halve the time to compile, and reports still name their lines.
build/sanitized/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(COMPILE) $(SANITIZE) -O1 -g1 -c $< -o $@

build/tests/%.sanitized: $(call sanitized,tests/offload/c/%.c $(HARNESS))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ $(LIBS) -lpcap -o $@

build/tests/%: $(call objects,tests/offload/c/%.c $(HARNESS))
	@mkdir -p $(@D)
	$(CC) $^ $(LIBS) -lpcap -o $@

build/tests/step.so build/tests/stall.so: build/tests/%.so: build/obj/tests/faults/%.o
	@mkdir -p $(@D)
	$(CC) -shared $^ -o $@

build/tests/host-player: tests/host/player.c
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) -O1 -static -nostdlib -fno-stack-protector -Wl,-e,begin $< -o $@

vpath %.bpf.c tests/seccomp
build/obj/tests/seccomp/bitmap.o tidy/tests/seccomp/bitmap.c: build/bpf/bitmap.skel.h

build/tests/host-subject: build/obj/tests/host/subject.o
build/tests/seccomp-probe: build/obj/tests/seccomp/probe.o
build/tests/seccomp-bitmap: build/obj/tests/seccomp/bitmap.o
$(addprefix build/tests/,host-subject seccomp-probe seccomp-bitmap):
	@mkdir -p $(@D)
	$(CC) $^ -Wl,--as-needed -lbpf -o $@

build/tests/logs/writer: build/obj/tests/logs/writer.o build/libweirlog.so
	@mkdir -p $(@D)
	$(CC) $< -Lbuild -lweirlog -Wl,-rpath,$(abspath build) -o $@

build/tests/weir.sanitized: $(call sanitized,$(CLI) $(CORE))
build/tests/jail/offenders: $(call sanitized,tests/jail/offenders.c \
	$(addprefix plugin/,parts/jail/offenders.c core/prefix_set.c core/address.c core/util.c))
build/tests/jail/reports: \
	$(call sanitized,tests/jail/reports.c $(filter-out plugin/cli/%,$(CLI)) $(CORE))
build/tests/logs/writer.sanitized: $(call sanitized,tests/logs/writer.c $(WEIRLOG))
build/tests/logs/syslog_format: \
	$(call sanitized,tests/logs/syslog_format.c adapters/sources/syslog_format.c \
	plugin/worker/filter/syslog_header.c)
$(addprefix build/tests/,weir.sanitized jail/offenders jail/reports logs/writer.sanitized \
		logs/syslog_format):
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ -Wl,--as-needed $(CLI_LIBS) -o $@

# A plugin whose automata are wrong, to show that the comparisons notice.
broken-%: build/obj/tests/offload/c/sabotage.o
	@engine=$$(tools/find-headers .cache/suricata-$*/bin/suricata) && \
		$(MAKE) build/$*/broken.so HEADERS="$$engine"

ifdef HEADERS
build/%/broken.so: $(GLUE_OBJECTS) build/obj/tests/offload/c/sabotage.o
	$(CC) -shared -Wl,--wrap=weir_automaton_build,--wrap=weir_stage_of $^ $(LIBS) -o $@
endif

# libFuzzer targets: see docs/internals/fuzzing.md.
FUZZ_DIR ?= build/fuzz
FUZZ_FLAGS ?= -O1 -gline-tables-only -fsanitize=fuzzer-no-link $(SANITIZE) \
	-fno-sanitize-coverage=stack-depth
FUZZ_COMPILE = $(CLANG) $(C_FLAGS) -Wno-missing-field-initializers $(FUZZ_FLAGS) -MD -MP

# Only the parsers are built again, with the sanitizers. The rest is linked as weir has it.
FUZZED := $(wildcard $(addsuffix .c,tests/fuzz/* plugin/worker/filter/* \
	plugin/*/*/settings plugin/parts/* plugin/parts/*/record \
	$(addprefix plugin/core/,address address_list control db/wal eve_text log prefix_set rule_text text tree*) \
	$(addprefix plugin/parts/ban/,blocklist kernel/port_scope) plugin/suricata/offload/classic \
	$(addprefix plugin/cli/,ban_serve jail_alerts list_reader) plugin/worker/action/cloudflare \
	$(addprefix plugin/parts/fleet/,enforce redis remote subscribe) $(addprefix plugin/parts/host/,accept commands escape facts pairs recent replay script) \
	$(addprefix plugin/parts/jail/,fd_broker failure_counter state_log nodes presets reports state offenders wire) \
	$(addprefix plugin/parts/seccomp/,compile filter json oci outcome target text verdict) \
	$(addprefix adapters/libweirlog/,link peer reader ring) \
	$(addprefix plugin/parts/jail/sources/,files journal log_settings suricata syslog) \
	$(addprefix adapters/sources/,alert batch journal* lines logfile suricata syslog_format)))
FUZZ_OBJECTS := $(FUZZED:%.c=$(FUZZ_DIR)/%.o) \
	$(call objects,$(filter-out $(FUZZED) plugin/cli/% plugin/daemon/%,$(CLI) $(CORE)) \
	plugin/cli/cli.c)
FUZZ_WRAPPED := $(shell sed -n 's/^[a-zA-Z].*__wrap_\([a-z0-9_]*\).*/\1/p' tests/fuzz/*.c)
FUZZ_LINK = $(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer $(FUZZ_WRAPPED:%=-Wl,--wrap=%) $^ \
	$(CLI_LIBS) -lpcap -o $@

$(FUZZ_DIR)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(FUZZ_COMPILE) -c $< -o $@

$(FUZZ_DIR)/plugin/parts/host/script.o: FUZZ_COMPILE += -Dopen=fuzz_open_process \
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

fuzz:
	@tools/install-packages build test
	@$(MAKE) $(JOBS) $(FUZZ_DIR)/fuzz $(VENV)/ready
	@$(VENV)/bin/python -B tests/fuzz/fuzzers.py $(FUZZ_DIR) $(or $(SECONDS),60) $(TARGET)

# make soak [SOAK='--rounds 50 --suricata 7']
soak:
	$(need_root)
	@tools/install-packages build traffic test
	@$(MAKE) $(JOBS) engines servers build/tests/host-player
	@$(LAB) tests/soak/soak.py $(SOAK)

C_FILES = $(wildcard $(addsuffix /*.[ch],bpf bpf/* bench plugin/* plugin/*/* plugin/*/*/* adapters/* tests/* \
	tests/*/c))
SCRIPTS = .ci/run $(filter-out %.txt %.py,$(wildcard tools/*)) \
	$(wildcard dist/scripts/* debian/*.postinst debian/*.p*rm) dist/manual/weir.bash tests/install/boot
# In `make test`, the analyzer follows a tenth as many paths through each function.
SHALLOW := -Xclang -analyzer-config -Xclang max-nodes=20000
TIDY := clang-tidy-19 --quiet $(if $(QUICK),$(SHALLOW:%=--extra-arg=%))
tidy_targets = $(addprefix tidy/,$(filter %.c,$(C_FILES)))

lint: $(tidy_targets) build/python/ready
	clang-format-19 --dry-run --Werror $(C_FILES)
	shellcheck -x -P SCRIPTDIR $(SCRIPTS)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy --config-file= --strict fail2ban-actions/weir.py

tidy/%.bpf.c:
	$(TIDY) $*.bpf.c -- $(BPF_FLAGS) -fno-caret-diagnostics

# make test checks a file against Suricata 7 too only if it has code of its own for 7.
tidy_series = $(if $(QUICK),$(if $(findstring WEIR_SURICATA_MAJOR,$(file <$(1))),7) 8,$(SERIES))
$(GLUE:%=tidy/%):
	$(foreach series,$(call tidy_series,$(@:tidy/%=%)),\
		$(TIDY) $(@:tidy/%=%) -- $(C_FLAGS) -fno-caret-diagnostics \
		$(call glue_flags,$(shell tools/find-headers .cache/suricata-$(series)/bin/suricata)) &&) true

tidy/%.c: | $(SKELETONS)
	$(TIDY) $*.c -- $(C_FLAGS) -fno-caret-diagnostics
