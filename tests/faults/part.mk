TEST_PROGRAMS += build/tests/step.so

build/tests/step.so: $(call objects,tests/faults/step.c)
	@mkdir -p $(@D)
	$(CC) -shared $^ -o $@
