# The programs through which the seccomp tests ask the real kernel.

TEST_PROGRAMS += build/tests/seccomp-probe build/tests/seccomp-bitmap

vpath %.bpf.c tests/seccomp
build/obj/tests/seccomp/bitmap.o tidy/tests/seccomp/bitmap.c: build/bpf/bitmap.skel.h

build/tests/seccomp-bitmap: PROBE_LIBS := -lbpf
build/tests/seccomp-%: build/obj/tests/seccomp/%.o
	@mkdir -p $(@D)
	$(CC) $^ $(PROBE_LIBS) -o $@
