# libweirlog as a shared library. The soname changes only if the API breaks, which is never.
WEIRLOG := $(wildcard adapters/libweirlog/*.c)
WEIRLOG_SONAME := libweirlog.so.1
PRODUCTS += build/libweirlog.so build/include/weirlog.h build/weirlog.pc

# Never unloaded, since its thread and its handlers for fork() outlive dlclose().
build/$(WEIRLOG_SONAME): $(call objects,$(WEIRLOG)) adapters/libweirlog/weirlog.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),-z,nodelete,-z,defs \
		-Wl,--version-script=$(filter %.map,$^) $(filter %.o,$^) -o $@

build/libweirlog.so: build/$(WEIRLOG_SONAME)
	ln -sf $(<F) $@

build/include/weirlog.h: adapters/libweirlog/weirlog.h
	install -D -m 644 $< $@

build/weirlog.pc: adapters/libweirlog/weirlog.pc.in plugin/core/util.h
	@mkdir -p $(@D)
	$(FILL) $< >$@

BENCH_PROGRAMS += build/bench/transport
build/bench/transport: $(call objects,bench/transport.c) build/libweirlog.so
	@mkdir -p $(@D)
	$(CC) $< -Lbuild -lweirlog -Wl,-rpath,'$$ORIGIN/..' -o $@
