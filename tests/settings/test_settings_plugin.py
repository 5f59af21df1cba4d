"""The plugin reads the same two files as the commands do."""

from lab.engine import Engine


def test_the_plugin_and_its_daemon_take_what_suricata_yaml_lacks(cleanup, suricata):
    site = Engine(cleanup, suricata)
    etc, wrapper = site.folder / "etc", site.folder / "with-etc"
    (etc / "weir").mkdir(parents=True)
    (etc / "weir/weir.yaml").write_text(
        f"weir.ban: {{interfaces: [{site.link}], allow: [192.0.2.7]}}\n"
        "weir.offload: {mode: packet, max-flows: 1}\n"
        "weir.eve.sid-base: 5\n"
    )
    wrapper.write_text(f'mount -t overlay none -o lowerdir={etc}:/etc /etc && exec "$@"\n')
    sensor = site.start(
        {"weir.offload.max-flows": "", "weir.jials.ssh.preset": "sshd"},
        command=f"unshare --mount sh {wrapper} {{suricata}} --af-packet"
        " --set weir.offload.max-flows=64",
    )
    sensor.wait_for_log("daemon: running")
    assert site.node.status("ban")["counters"]["allowed"] == 1
    offload = site.node.status("offload")
    assert (offload["active"], offload["mode"]) == (True, "packet")
    assert "/etc/weir/weir.yaml set weir.eve; only the first counts" in sensor.log
    assert "weir.jials.ssh.preset is not a setting" in sensor.log
