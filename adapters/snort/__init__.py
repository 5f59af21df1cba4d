"""weir import snort: Suricata rules made from Snort 2 and Snort 3 rules."""
