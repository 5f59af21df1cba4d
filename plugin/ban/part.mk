BENCH_PROGRAMS += build/bench/blast

build/obj/bench/blast.o tidy/bench/blast.c: build/bpf/blast.skel.h
build/bench/blast: $(call objects,bench/blast.c plugin/core/util.c)
	@mkdir -p $(@D)
	$(CC) $^ -lbpf -o $@
