# weir doctor judges mirror ports as the plugin does.
CLI += plugin/suricata/offload/mirror.c
