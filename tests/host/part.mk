# The programs that the host detector's tests watch, and its benchmark.
TEST_PROGRAMS += build/tests/host-player build/tests/host-subject
BENCH_PROGRAMS += build/bench/host-calls build/bench/host-hooks

build/tests/host-player: tests/host/player.c
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) -O1 -static -nostdlib -fno-stack-protector -Wl,-e,begin $< -o $@

build/tests/host-subject: build/obj/tests/host/subject.o
build/bench/host-calls: build/obj/bench/host_calls.o
build/tests/host-subject build/bench/host-calls:
	@mkdir -p $(@D)
	$(CC) $^ -o $@

build/obj/bench/host_hooks.o tidy/bench/host_hooks.c: build/bpf/host_baseline.skel.h
build/bench/host-hooks: build/obj/bench/host_hooks.o
	@mkdir -p $(@D)
	$(CC) $^ -lbpf -o $@
