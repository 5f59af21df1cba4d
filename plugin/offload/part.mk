# weir doctor judges mirror ports as the plugin does.
CLI += plugin/offload/mirror.c
