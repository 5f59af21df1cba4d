# make        build/weir, and build/weir.so for the suricata on PATH
# make deb    the packages weir and weir-suricata, in build/deb
# make install, make uninstall   the same without packages; see docs/install.md
# make demo   Suricata without and with weir, side by side
# make test   linters and tests, against Suricata 7 and 8
# make bench  the figures of docs/performance.md

SURICATA ?= suricata
# A configured Suricata source tree. Without it, Debian's source is downloaded.
SURICATA_SRC ?=
CLANG ?= clang-19
LLVM_STRIP ?= llvm-strip-19
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool)
CFLAGS ?= -O2 -g

SERIES := 7 8
JOBS := -j$(shell nproc) -s
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Werror
C_FLAGS = -std=gnu11 -D_GNU_SOURCE -Iplugin -Ibpf -Iadapters -isystem build/bpf $(WARNINGS)
COMPILE = $(CC) $(C_FLAGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -MD -MP
# A bare machine has no compiler until a target has installed it.
TRIPLET := $(shell $(CC) -dumpmachine 2>/dev/null || echo $$(uname -m)-linux-gnu)
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -Werror -fno-strict-aliasing \
	-I/usr/include/$(TRIPLET) $(if $(filter x86_64-%,$(TRIPLET)),-DWEIR_STORES_ARE_ORDERED)
LIBS := -lbpf -ljansson -lmnl -lyaml
CLI_LIBS = $(LIBS) -lsqlite3 -lpcre2-8 -lsystemd -lseccomp -lhiredis -lssl -lcrypto -lz -lm

CORE := $(filter-out %/db.c,$(wildcard plugin/core/*.c plugin/parts/*.c)) plugin/suricata/offload/settings.c
OFFLOAD := $(filter-out $(CORE),$(wildcard plugin/suricata/offload/*.c))
CLI := plugin/core/db/db.c $(wildcard $(addsuffix /*.c,adapters/sources adapters/libweirlog \
	$(addprefix plugin/,cli daemon ban fleet jail jail/filter host seccomp)))
GLUE := $(wildcard plugin/suricata/*.c)
SKELETONS := $(patsubst bpf/%.bpf.c,build/bpf/%.skel.h,$(wildcard bpf/*.bpf.c))
objects = $(patsubst %.c,build/obj/%.o,$(1))

.PHONY: all cli plugin engines clean
.DELETE_ON_ERROR:
.SECONDARY:

all:
	@tools/install-packages build
	@$(MAKE) $(JOBS) cli
	@engine=$$(tools/find-headers '$(SURICATA)' '$(SURICATA_SRC)') && \
		$(MAKE) $(JOBS) plugin HEADERS="$$engine" PLUGIN=build/weir.so

# A part adds its own targets to PRODUCTS, TEST_PROGRAMS and BENCH_PROGRAMS.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
sanitized = $(patsubst %.c,build/sanitized/%.o,$(1))
include $(wildcard $(addsuffix /part.mk,plugin/* plugin/*/* adapters/* tests/*))

cli: build/weir build/python $(PRODUCTS)

vpath %.bpf.c bpf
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

build/python:
	@mkdir -p $(@D)
	ln -sfn ../python $@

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
include $(wildcard tools/*.mk)
-include $(shell find build -name '*.d' 2>/dev/null)
