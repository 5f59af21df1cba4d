BENCH_PROGRAMS += build/bench/blast build/bpf/drop.o

build/bench/blast: $(call objects,bench/blast.c plugin/core/util.c)
	@mkdir -p $(@D)
	$(CC) $^ -o $@
