# bench/snort.py compares with suricata-update.
BENCH_PROGRAMS += .cache/venv/ready
