# The demo and the benchmarks; included by the Makefile.

.PHONY: demo bench
HARNESS := tests/offload/c/harness.c $(CORE) $(OFFLOAD)
BENCH_PROGRAMS := $(addprefix build/bench/,blast flood host-calls host-hooks play scan seccomp transport) \
	build/bpf/drop.o build/bpf/least.o build/tests/host-player build/tests/host-subject .cache/venv/ready
LAB := PYTHONPATH=tests:build/python python3 -B

need_root = @[ "$$(id -u)" = 0 ] || { echo "weir: make $@ needs root: it loads BPF programs and \
	makes network namespaces" >&2; exit 1; }

# The series of Suricata: make demo ON=7
ON := 8
demo:
	$(need_root)
	@tools/install-packages build traffic
	@$(MAKE) $(JOBS) engine-$(ON) build/bench/play
	@$(LAB) bench/demo.py $(ON)

bench:
	$(need_root)
	@tools/install-packages build traffic test bench
	@$(MAKE) $(JOBS) engine-8 servers $(BENCH_PROGRAMS)
	@$(LAB) bench/main.py $(PARTS)

vpath %.bpf.c bench
build/obj/bench/scan.o tidy/bench/scan.c: build/bpf/paper.skel.h
build/obj/bench/host_hooks.o tidy/bench/host_hooks.c: build/bpf/host_baseline.skel.h

build/bench/blast: $(call objects,bench/blast.c plugin/core/util.c)
build/bench/host-calls: build/obj/bench/host_calls.o
build/bench/host-hooks: build/obj/bench/host_hooks.o
build/bench/play: $(call objects,bench/play.c plugin/core/util.c)
build/bench/scan: $(call objects,bench/scan.c $(HARNESS))
build/bench/seccomp: build/obj/bench/seccomp.o
$(addprefix build/bench/,blast host-calls host-hooks play scan seccomp):
	@mkdir -p $(@D)
	$(CC) $^ -Wl,--as-needed $(LIBS) -o $@

build/bench/flood build/bench/transport: build/bench/%: build/obj/bench/%.o build/libweirlog.so
	@mkdir -p $(@D)
	$(CC) $< -Lbuild -lweirlog -Wl,-rpath,'$$ORIGIN/..' -o $@
