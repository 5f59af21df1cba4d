# The jails in rules/jails are compiled in, so that presets need nothing installed.
PRESETS := $(sort $(wildcard rules/jails/*.yaml))
CLI += build/presets.c

build/presets.c: $(PRESETS) $(wildcard rules/jails) plugin/parts/jail/part.mk
	@mkdir -p $(@D)
	{ echo '#include "jail/presets.h"'; echo 'const struct weir_preset weir_presets[] = {'; \
	for file in $(PRESETS); do echo "{\"$$(basename $$file .yaml)\", \"\""; \
		od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; echo '},'; done; echo '{0}};'; } >$@

BENCH_PROGRAMS += build/bench/flood
build/bench/flood: $(call objects,bench/flood.c) build/libweirlog.so
	@mkdir -p $(@D)
	$(CC) $< -Lbuild -lweirlog -Wl,-rpath,'$$ORIGIN/..' -o $@
