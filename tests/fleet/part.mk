TEST_PROGRAMS += build/tests/skew.so

build/tests/skew.so: $(call objects,tests/fleet/skew.c)
	@mkdir -p $(@D)
	$(CC) -shared $^ -o $@
