# make soak [SOAK='--rounds 50 --suricata 7']
.PHONY: soak
soak:
	$(need_root)
	@tools/install-packages build traffic test
	@$(MAKE) $(JOBS) engines servers build/tests/host-player
	@$(LAB) tests/soak/soak.py $(SOAK)
