# The targets that install and package, as docs/guide/install.md describes them.

.PHONY: install install-weir install-plugin install-rebuild installable uninstall deb

PREFIX ?= /usr
LIBDIR ?= $(PREFIX)/$(if $(wildcard /usr/lib/$(TRIPLET)),lib/$(TRIPLET),lib64)
UNITDIR ?= $(PREFIX)/lib/systemd/system
OWNDIR := $(PREFIX)/lib/weir
SHARE := $(PREFIX)/share

FILL = sed 's|@PREFIX@|$(PREFIX)|g; s|@VERSION@|$(VERSION)|; \
	s|@LIBDIR@|$(patsubst $(PREFIX)/%,$${prefix}/%,$(LIBDIR))|'
UNITS := $(patsubst dist/systemd/%.in,%,$(wildcard dist/systemd/*.in))
MANUAL := $(wildcard docs/*.md docs/*/*)

# Each is SOURCE:DESTINATION.
PROGRAMS := build/weir:$(OWNDIR)/weir \
	$(foreach name,restore-bans stand-down,dist/scripts/$(name):$(OWNDIR)/$(name))
DATA := build/$(WEIRLOG_SONAME):$(LIBDIR)/$(WEIRLOG_SONAME) \
	adapters/libweirlog/weirlog.h:$(PREFIX)/include/weirlog.h \
	adapters/libweirlog/weirlog.pc.in:$(LIBDIR)/pkgconfig/weirlog.pc \
	$(foreach unit,$(UNITS),dist/systemd/$(unit).in:$(UNITDIR)/$(unit)) \
	dist/sysusers.conf:$(PREFIX)/lib/sysusers.d/weir.conf \
	build/dist/weir.bash:$(SHARE)/bash-completion/completions/weir \
	build/dist/weir.zsh:$(SHARE)/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_weir \
	$(foreach name,weir.conf weir.py,fail2ban-actions/$(name):/etc/fail2ban/action.d/$(name)) \
	$(foreach file,README.md $(MANUAL) suricata.yaml.example rules/weir.rules,\
		$(file):$(SHARE)/doc/weir/$(file))
# These are the operator's once they are there.
SETTINGS := dist/weir.yaml:/etc/weir/weir.yaml dist/logrotate:/etc/logrotate.d/weir
LINKS := ../lib/weir/weir:$(PREFIX)/bin/weir $(WEIRLOG_SONAME):$(LIBDIR)/libweirlog.so
REBUILD := dist/scripts/weir-rebuild:$(PREFIX)/sbin/weir-rebuild
# What weir-rebuild compiles. With the skeleton it needs no clang.
PLUGIN_SOURCE := Makefile $(addprefix tools/,debian.sh find-headers fetch-headers configure-headers \
	install-packages name-missing) \
	$(wildcard $(addsuffix /*.[ch],$(addprefix plugin/,core parts suricata suricata/*))) \
	$(wildcard bpf/*.h bpf/offload/*.h) \
	build/bpf/offload.skel.h

NO_CACHES := -name __pycache__ -prune -o
source_of = $(firstword $(subst :, ,$(1)))
place_of = '$(DESTDIR)$(lastword $(subst :, ,$(1)))'
# put MODE,SOURCE:DESTINATION. A source named *.in gets its paths filled in.
put = { install -D -m $(2) $(source_of) $(place_of) \
	$(if $(filter %.in,$(source_of)),&& $(FILL) -i $(place_of)); }
# copy FOLDER,DESTINATION,FILES
copy = install -d '$(DESTDIR)$(2)' && tar -C $(1) -ch --mode=u+w,go=rX $(3) | \
	tar -C '$(DESTDIR)$(2)' -xp --no-same-owner
# Ends a command, so that make stops if it fails.
define end


endef

build/dist/ready: build/weir $(wildcard dist/*/*) $(MANUAL) \
		$(shell find $(PYTHON) $(NO_CACHES) -name '*.py' -print) | build/python/ready
	rm -rf $(@D)
	PYTHONPATH=dist python3 -B -m manual build/weir dist/scripts/weir-rebuild docs $(@D)
	[ ! -d $(@D)/man ] || touch $@ # without lowdown, the next run tries again

installable: cli build/dist/ready build/loader.so

not_packaged = @[ -n '$(DESTDIR)' ] || ! dpkg-query -S /usr/lib/weir/weir >/dev/null 2>&1 || \
	{ echo "weir: the package weir is installed, so use apt; see docs/guide/install.md" >&2; exit 1; }

install:
	$(not_packaged)
	@tools/install-packages build install
	@$(MAKE) $(JOBS) install-weir install-rebuild
	@if [ -n '$(SURICATA_SRC)' ] || [ '$(origin SURICATA)' != file ] || \
		$(SURICATA) -V 2>/dev/null | grep -q 'version [78]\.'; then \
		headers=$$(tools/find-headers '$(SURICATA)' '$(SURICATA_SRC)') && \
		$(MAKE) $(JOBS) plugin HEADERS="$$headers" PLUGIN=build/dist/weir.so && \
		rm -rf '$(DESTDIR)$(OWNDIR)/builds' && \
		$(MAKE) -s install-plugin HEADERS="$$headers" PLUGIN=build/dist/weir.so; \
	else echo "weir: there is no Suricata 7 or 8 on PATH, so weir.so is left out;" \
		"weir-rebuild adds it later" >&2; fi
ifeq ($(DESTDIR),)
	@dist/scripts/set-up
endif

install-weir: installable
	$(foreach pair,$(PROGRAMS),$(call put,$(pair),755)$(end))
	$(foreach pair,$(DATA),$(call put,$(pair),644)$(end))
	$(foreach pair,$(SETTINGS),[ -e $(call place_of,$(pair)) ] || $(call put,$(pair),644)$(end))
	$(foreach pair,$(LINKS),install -d "$$(dirname $(call place_of,$(pair)))" && \
		ln -sfn $(call source_of,$(pair)) $(call place_of,$(pair))$(end))
	rm -rf '$(DESTDIR)$(OWNDIR)/python'
	umask 022; $(call copy,build,$(OWNDIR),$$(cd build && find -L python/weir $(NO_CACHES) -type f -print))
	umask 022; [ ! -d build/dist/man ] || \
		{ $(call copy,build/dist,$(SHARE),$$(cd build/dist && find man -type f)); }

install-rebuild: installable
	$(call put,$(REBUILD),755)
	rm -rf '$(DESTDIR)$(OWNDIR)/source'
	umask 022; $(call copy,.,$(OWNDIR)/source,$(PLUGIN_SOURCE))

# The loader goes by the name up to "_", and prefers weir-rebuild's VERSION_rebuilt.so if both fit.
BUILD_NAME = $(call glue_version,$(HEADERS))_shipped$(subst :,-,$(addprefix -,$(file <$(HEADERS)/package-version)))

install-plugin: plugin build/loader.so
	install -D -m 644 $(PLUGIN) '$(DESTDIR)$(OWNDIR)/builds/$(BUILD_NAME).so'
	install -m 644 build/loader.so '$(DESTDIR)$(OWNDIR)/weir.so'

uninstall:
	$(not_packaged)
ifeq ($(DESTDIR),)
	@rm -f $(OWNDIR)/weir.so
	@dist/scripts/stand-down plugin $(OWNDIR)
	@[ ! -d /run/systemd/system ] || systemctl -q disable --now $(UNITS) || true
	@[ ! -x $(OWNDIR)/weir ] || dist/scripts/stand-down bans $(OWNDIR)
endif
	@rm -f $(foreach pair,$(DATA) $(LINKS) $(REBUILD),$(call place_of,$(pair)))
	@rm -rf $(foreach folder,$(OWNDIR) $(SHARE)/doc/weir,'$(DESTDIR)$(folder)')
	@rm -f '$(DESTDIR)$(SHARE)'/man/man?/weir[.-]* '$(DESTDIR)$(SHARE)/man/man3/libweirlog.3'
ifeq ($(DESTDIR),)
	@rm -f /etc/fail2ban/action.d/__pycache__/weir.*
	@/sbin/ldconfig
	@[ ! -d /run/systemd/system ] || systemctl daemon-reload
endif

# The packages are built in a copy, with Debian's compiler flags. REUSE=yes takes this checkout's
# objects instead, which lack that hardening. The time of the last commit makes each an upgrade.
DEB := build/deb
# Folders of headers, for the builds beside the one for SURICATA.
OFFERED ?= $$(tools/offered-headers)
COMMITTED = @$(shell git log -1 --format=%ct 2>/dev/null || date +%s)

deb:
	@tools/install-packages build install deb
	@rm -rf $(addprefix $(DEB)/,source optional weir_* weir-suricata_*) && mkdir -p $(DEB)/source/build
	@find $(filter-out build tests bench,$(wildcard *)) $(NO_CACHES) ! -type d \
		-exec cp -a --parents -t $(DEB)/source {} +
	@$(if $(REUSE),cp -a build/bpf build/obj build/presets.c $(DEB)/source/build && \
		ln -s $(CURDIR)/.cache $(DEB)/source)
	@sed -i "1s/(.*)/($(VERSION)+$$(date -ud $(COMMITTED) +%Y%m%d%H%M%S))/; \
		s/>  .*/>  $$(date -uRd $(COMMITTED))/" $(DEB)/source/debian/changelog
	@own=$$(tools/find-headers --optional '$(SURICATA)' '$(SURICATA_SRC)') && \
		headers=$$(for folder in $$own $(OFFERED); do realpath -s $$folder; done | sort -u | xargs) && \
		cd $(DEB)/source && echo "weir: building the packages" >&2 && \
		{ MAKEFLAGS= ALL_HEADERS=$$headers dpkg-buildpackage -b -nc -uc --ignore-builtin-builddeps \
			>../build.log 2>&1 || { tail -n 30 ../build.log >&2; exit 1; }; }
	@rm -rf $(DEB)/source
	@mkdir $(DEB)/optional && mv $(DEB)/weir-autorebuild_*.deb $(DEB)/optional
	@ls $(DEB)/*.deb $(DEB)/optional/*.deb
