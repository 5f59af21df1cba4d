# The targets that check and measure; included by the Makefile.

.PHONY: demo test test-full test-programs servers lint bench
.PHONY: live-tests offline-tests spare-lint
VENV := .cache/venv
KERNEL := .cache/vmlinuz-6.1 .cache/modules-6.1
C_TESTS := $(patsubst tests/offload/c/%.c,%,$(wildcard tests/offload/c/test_*.c))
HARNESS := tests/offload/c/harness.c $(CORE) $(OFFLOAD)
PYTEST := $(VENV)/bin/pytest
OFFLINE_TESTS := $(addprefix tests/,filter fuzz seccomp snort \
	$(patsubst %,test_%.py,cli corpus eve generated_rules kernel sessions))
LAB := PYTHONPATH=tools:python python3 -B

need_root = @[ "$$(id -u)" = 0 ] || { echo "weir: make $@ needs root: it loads BPF programs and \
	makes network namespaces" >&2; exit 1; }

demo:
	$(need_root)
	@tools/install-packages build traffic
	@$(MAKE) $(JOBS) engine-8
	@$(LAB) bench/demo.py

bench:
	$(need_root)
	@tools/install-packages build traffic test bench
	@$(MAKE) $(JOBS) engine-8 servers build/bench/scan $(BENCH_PROGRAMS)
	@$(LAB) bench/main.py $(PARTS)

test-full: override PYTEST_FLAGS += --full
test test-full:
	$(need_root)
	@tools/install-packages build install deb traffic test $(if $(filter test-full,$@),full)
	@$(MAKE) $(JOBS) test-programs
ifneq ($(PYTEST_FLAGS)$(filter test-full,$(MAKECMDGOALS)),)
	@$(MAKE) $(JOBS) lint
	$(PYTEST) $(PYTEST_FLAGS)
else
	@rm -f build/*-tests.log
	@$(MAKE) -s -k -j3 --output-sync=recurse live-tests offline-tests spare-lint || \
		{ grep -hE '^(FAILED|ERROR) ' build/*-tests.log; exit 1; }
endif

# Keeps the output, so that failures can be named again below the other jobs'.
logged = $(1) >build/$@.log; status=$$?; cat build/$@.log; exit $$status

# These mostly wait, but must not be kept waiting. The others get only the CPU that they leave.
live-tests:
	$(call logged,$(PYTEST) $(addprefix --ignore=,$(OFFLINE_TESTS)))

offline-tests:
	$(call logged,chrt --idle 0 $(PYTEST) -p no:cacheprovider $(OFFLINE_TESTS))

spare-lint:
	chrt --idle 0 $(MAKE) -k lint

test-programs: engines $(VENV)/ready $(KERNEL) servers build/bench/scan $(TEST_PROGRAMS) $(BENCH_PROGRAMS) \
	$(addprefix build/tests/,$(C_TESTS) $(addsuffix .sanitized,$(C_TESTS)) weir.sanitized)
	@$(MAKE) $(SERIES:%=broken-%)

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

build/sanitized/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(COMPILE) $(SANITIZE) -c $< -o $@

build/tests/weir.sanitized: $(call sanitized,$(CLI) $(CORE))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ $(CLI_LIBS) -o $@

build/tests/%.sanitized: $(call sanitized,tests/offload/c/%.c $(HARNESS))
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ $(LIBS) -lpcap -o $@

build/tests/%: $(call objects,tests/offload/c/%.c $(HARNESS))
	@mkdir -p $(@D)
	$(CC) $^ $(LIBS) -lpcap -o $@

vpath %.bpf.c bench
build/obj/bench/scan.o: build/bpf/paper.skel.h
build/bench/scan: $(call objects,bench/scan.c $(HARNESS))
	@mkdir -p $(@D)
	$(CC) $^ $(LIBS) -o $@

# A plugin whose automata are wrong, to show that the comparisons notice.
broken-%: build/obj/tests/c/sabotage.o
	@engine=$$(tools/find-headers .cache/suricata-$*/bin/suricata) && \
		$(MAKE) build/$*/broken.so HEADERS="$$engine"

ifdef HEADERS
build/%/broken.so: $(GLUE_OBJECTS) build/obj/tests/c/sabotage.o
	$(CC) -shared -Wl,--wrap=weir_automaton_build $^ $(LIBS) -o $@
endif

C_FILES = $(wildcard $(addsuffix /*.[ch],bpf bench plugin/* plugin/*/* adapters/* tests/*))
SCRIPTS = .ci/run $(filter-out %.mk %.txt tests/lab,$(wildcard tools/*)) \
	$(wildcard dist/scripts/* debian/*.postinst debian/*.p*rm) dist/manual/weir.bash tests/install/boot
TIDY := clang-tidy-19 --quiet
tidy_targets = $(addprefix tidy/,$(filter %.c,$(C_FILES)))

lint: $(tidy_targets)
	clang-format-19 --dry-run --Werror $(C_FILES)
	shellcheck -x -P SCRIPTDIR $(SCRIPTS)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy --config-file= --strict fail2ban-actions/weir.py

tidy/%.bpf.c:
	$(TIDY) $*.bpf.c -- $(BPF_FLAGS) -fno-caret-diagnostics

tidy/plugin/suricata/%.c:
	$(foreach series,$(SERIES),$(TIDY) plugin/suricata/$*.c -- $(C_FLAGS) -fno-caret-diagnostics \
		$(call glue_flags,$(shell tools/find-headers .cache/suricata-$(series)/bin/suricata)) &&) true

tidy/%.c: | $(SKELETONS)
	$(TIDY) $*.c -- $(C_FLAGS) -fno-caret-diagnostics
