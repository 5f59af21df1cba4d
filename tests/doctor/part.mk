TEST_PROGRAMS += build/bpf/drop.o
