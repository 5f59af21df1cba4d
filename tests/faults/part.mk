TEST_PROGRAMS += build/tests/step.so build/tests/stall.so

build/tests/step.so build/tests/stall.so: build/tests/%.so: build/obj/tests/faults/%.o
	@mkdir -p $(@D)
	$(CC) -shared $^ -o $@
