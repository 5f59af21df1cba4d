BENCH_PROGRAMS += build/bench/seccomp

build/bench/seccomp: build/obj/bench/seccomp.o
	@mkdir -p $(@D)
	$(CC) $^ -o $@
