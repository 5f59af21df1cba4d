# make        build/weir, and build/weir.so for the suricata on PATH
# make deb    the packages, in build/deb
# make install, make uninstall   the same without packages; see docs/guide/install.md
# make demo   Suricata without and with weir, side by side
# make test   linters and tests, against Suricata 7 and 8
# make bench  the figures of docs/internals/performance.md

SURICATA ?= suricata
# Suricata's release tarball or source tree. Without it, Debian's source is downloaded.
SURICATA_SRC ?=
CLANG ?= $(shell tools/find-clang 2>/dev/null || echo clang)
LLVM_STRIP ?= $(shell $(CLANG) -print-prog-name=llvm-strip)
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool)
CFLAGS ?= -O2 -g

SERIES := 7 8
JOBS := -j$(shell nproc) -s
# Another compiler's new warning must not stop a user's build.
WERROR ?= -Werror
all install: export WERROR :=
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter $(WERROR)
C_FLAGS = -std=gnu11 -D_GNU_SOURCE -iquote . -Iplugin -Iadapters -isystem build/bpf $(WARNINGS)
COMPILE = $(CC) $(C_FLAGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -MD -MP
# A bare machine has no compiler until a target has installed it.
TRIPLET := $(shell $(CC) -dumpmachine 2>/dev/null || echo $$(uname -m)-linux-gnu)
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -Wall $(WERROR) -fno-strict-aliasing -iquote . \
	-I/usr/include/$(TRIPLET) $(if $(filter x86_64-%,$(TRIPLET)),-DWEIR_STORES_ARE_ORDERED)
LIBS := -lbpf -ljansson -lmnl -lyaml
CLI_LIBS = $(LIBS) -lsqlite3 -lpcre2-8 -lsystemd -lseccomp -lhiredis -lssl -lcrypto -lz -lm

sources = $(wildcard $(addsuffix /*.c,$(1)))
# In both weir.so and the weir program.
CORE := $(call sources,plugin/core plugin/parts) plugin/suricata/offload/settings.c
OFFLOAD := $(filter-out $(CORE),$(call sources,plugin/suricata/offload))
# Compiled for each Suricata.
GLUE := $(call sources,plugin/suricata plugin/suricata/engine plugin/suricata/link)
WEIRLOG := $(call sources,adapters/libweirlog)
# weir doctor judges mirror ports as the plugin does.
CLI := $(call sources,$(addprefix plugin/,cli daemon parts/* parts/*/* worker worker/* core/*) \
	adapters/sources) $(WEIRLOG) plugin/suricata/offload/mirror.c build/presets.c
# The members of the Python package weir.
PYTHON := $(filter-out %/__pycache__,$(wildcard plugin/cli/weir/*)) adapters/fail2ban adapters/snort
SKELETONS := $(patsubst %.bpf.c,build/bpf/%.skel.h,$(notdir $(wildcard bpf/*/*.bpf.c)))
VERSION := $(shell sed -n 's/^.define WEIR_VERSION "\(.*\)"/\1/p' plugin/core/util.h)
# The soname changes only if the API breaks, which is never.
WEIRLOG_SONAME := libweirlog.so.1
objects = $(patsubst %.c,build/obj/%.o,$(1))

.PHONY: all cli plugin engines clean
.DELETE_ON_ERROR:
.SECONDARY:

all:
	@tools/install-packages build
	@$(MAKE) $(JOBS) cli
	@engine=$$(tools/find-headers '$(SURICATA)' '$(SURICATA_SRC)') && \
		$(MAKE) $(JOBS) plugin HEADERS="$$engine" PLUGIN=build/weir.so

cli: build/weir build/python/ready build/libweirlog.so build/include/weirlog.h build/weirlog.pc

vpath %.bpf.c $(wildcard bpf/*/)
build/bpf/%.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@
	$(LLVM_STRIP) -g $@

build/bpf/%.skel.h: build/bpf/%.o
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

build/obj/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

build/weir: $(call objects,$(CLI) $(CORE))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLI_LIBS) -o $@

# Linked, so that an edit needs no build.
build/python/ready: plugin/cli/weir
	rm -rf $(@D) && mkdir -p $(@D)/weir
	ln -sr $(PYTHON) $(@D)/weir
	touch $@

# The jails in rules/jails are compiled in, so that presets need nothing installed.
PRESETS := $(sort $(wildcard rules/jails/*.yaml))
build/presets.c: $(PRESETS) $(wildcard rules/jails)
	@mkdir -p $(@D)
	{ echo '#include "parts/jail/presets.h"'; echo 'const struct weir_preset weir_presets[] = {'; \
	for file in $(PRESETS); do echo "{\"$$(basename $$file .yaml)\", \"\""; \
		od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; echo '},'; done; echo '{0}};'; } >$@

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

# Installed as weir.so. In a checkout, Suricata loads a build directly.
build/loader.so: plugin/suricata/loader/loader.c plugin/suricata/fit.h plugin/core/util.h
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -fPIC -fvisibility=hidden -shared $< -o $@

# The plugin, for the Suricata whose configured headers are in HEADERS.
glue_version = $(shell sed -n 's/^.define PACKAGE_VERSION "\(.*\)"/\1/p' $(1)/src/autoconf.h)
glue_flags = $(addprefix -isystem $(1)/,src rust/gen rust/dist libhtp) -DHAVE_CONFIG_H \
	-D__SCFILENAME__='"weir"' -DWEIR_SURICATA_VERSION='"$(glue_version)"' \
	-DWEIR_SURICATA_PACKAGE='"$(file <$(1)/package-version)"' \
	-DWEIR_SURICATA_MAJOR=$(firstword $(subst ., ,$(glue_version)))

ifdef HEADERS
GLUE_DIR := build/obj/glue-$(call glue_version,$(HEADERS))-$(firstword \
	$(shell echo $(abspath $(HEADERS)) | cksum))
GLUE_OBJECTS := $(GLUE:plugin/suricata/%.c=$(GLUE_DIR)/%.o) $(call objects,$(CORE) $(OFFLOAD))
GLUE_FLAGS := $(call glue_flags,$(HEADERS))

$(GLUE_DIR)/%.o: plugin/suricata/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(GLUE_FLAGS) -c $< -o $@

# With weak references the plugin loads in any Suricata, and can say that it does not fit.
$(GLUE_DIR)/weir.so: $(GLUE_OBJECTS)
	$(CC) -shared $^ $(LIBS) -o $@
	nm -Du $@ | awk '$$1 == "U" && $$2 !~ /@/ { print $$2 }' >$@.weak
	$(LD) -r $^ -o $@.o
	objcopy --weaken-symbols=$@.weak $@.o
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete,--no-as-needed $@.o $(LIBS) -o $@

plugin: $(GLUE_DIR)/weir.so
	@cmp -s $< $(PLUGIN) || install -D $< $(PLUGIN)
endif

# Debian's Suricata 7 and 8, each with its own weir.so.
.cache/suricata-%/bin/suricata:
	@tools/fetch-suricata $* .cache/suricata-$*

engine-%: .cache/suricata-%/bin/suricata cli $(call objects,$(OFFLOAD))
	@engine=$$(tools/find-headers $<) && \
		$(MAKE) plugin HEADERS="$$engine" PLUGIN=build/$*/weir.so

engines: $(SERIES:%=engine-%)

clean:
	rm -rf build

# The copy of this file that weir-rebuild uses has none of these.
include $(wildcard dist/install.mk bench/bench.mk tests/tests.mk)
-include $(shell find build -name '*.d' 2>/dev/null)
