# The sources link only once the jails' worker is there.
ifeq ($(shell grep -ls '^void weir_stream_deliver' plugin/jail/*.c),)
CLI := $(filter-out $(filter-out %/lines.c %/shared.c %/suricata.c,$(wildcard adapters/sources/*.c)),$(CLI))
endif
