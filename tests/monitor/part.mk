TEST_PROGRAMS += .cache/prometheus/ready

.cache/prometheus/ready:
	tools/fetch-prometheus $(@D)
