"""The packages and their units under a real systemd, in a root that borrows this machine's /usr."""

import pytest
from machine import BORROWED, Machine, bare_root
from shipping import attachments, wait_until_dropped, wait_until_reached

from lab import ROOT, net
from lab.net import CLIENT

SETTINGS = """
weir:
  ban: {interfaces: [eth0, late0], attach: tc}
  log: {writers: www-data}
  host: {scope: commands}
  fleet: {redis: "127.0.0.1:6379", node: one, publish: all}
  jails:
    files: {files: [/home/shop/log], maxretry: 1, bantime: 1d, filter: &f {failregex: bad <ADDR>}}
    journal: {journal: SYSLOG_IDENTIFIER=shop, maxretry: 1, bantime: 1d, filter: *f}
    syslog: {syslog: yes, maxretry: 1, bantime: 1d, filter: *f}
    weirlog: {weirlog: yes, maxretry: 1, bantime: 1d, filter: *f}
"""
# Not waiting for triggers spares the indexing of this machine's man pages.
INSTALL = "cd /root; dpkg --no-triggers -i weir_*.deb weir-suricata_*.deb; ldconfig"
SERVERS = "/opt/servers"
UPDATE = """#!/bin/sh
PYTHONPATH=$(echo /opt/venv/lib/*/site-packages) exec python3 /opt/venv/bin/suricata-update
"""
AS_SERVER = "setpriv --reuid www-data --regid www-data --clear-groups"


@pytest.fixture
def pair(cleanup):
    return net.Pair(cleanup)


@pytest.fixture
def machine(pair, packages, tmp_path):
    borrowed = [*BORROWED, f"{ROOT}/.cache/servers:{SERVERS}", f"{ROOT}/.cache/venv:/opt/venv"]
    machine = Machine(pair.server, bare_root(tmp_path / "root"), borrowed).boot()
    machine.take(*packages.values())
    machine.run(INSTALL)
    return machine


def assert_no_unit_failed(machine):
    assert not machine.run("systemctl list-units --failed -q 'weir*'"), machine.journal()


def bans(machine):
    return {ban["jail"]: ban["address"] for ban in machine.json("weir ban list")}


def check_jails(machine):
    machine.run(f"""
        echo "$(date '+%F %T') bad 198.51.100.1" >>/home/shop/log
        logger -t shop bad 198.51.100.2
        {AS_SERVER} logger -u /run/weir/syslog.sock bad 198.51.100.3
    """)
    machine.wait_for(f"{AS_SERVER} weir log send 'bad 198.51.100.4'")
    jails = ("files", "journal", "syslog", "weirlog")
    wanted = {jail: f"198.51.100.{number}" for number, jail in enumerate(jails, 1)}
    net.wait_for("a ban by each jail", lambda: bans(machine) == wanted)
    worker = "grep -hs -A12 '^Name:.weir-jails' /proc/[0-9]*/status"
    assert f"Uid:\t{machine.run('id -u weir').strip()}\t" in machine.ask(worker).stdout


def check_host_detector(machine):
    """A script that only its owner may read, since the daemon looks at each for edits."""
    machine.write("/home/shop/job", '#!/bin/sh\n[ -z "$1" ] || { umask 0; cd /; kill -0 $$; }\n')
    job = "weir host run -- setpriv --reuid www-data /home/shop/job"
    machine.run(f"chown www-data /home/shop/job; chmod 700 /home/shop/job; {job}")
    machine.run(f"weir host normalize /home/shop/job; {job} odd; weir host save")
    machine.wait_for("grep 'Anomalous system calls' /var/log/weir/eve.json | grep shop/job")
    machine.run("echo >>/home/shop/job")
    machine.wait_for(f"{job}; grep -q replaced /var/log/weir/eve.json")


def test_every_part_works_within_the_units_limits(machine, pair):
    assert machine.unit("weir", "UnitFileState") == "disabled"
    assert attachments(pair.server) == []
    machine.run("systemctl restart weir-bans weir-bans-online; test ! -e /var/lib/weir/bans.db")
    machine.write("/etc/weir/weir.yaml", SETTINGS)
    machine.run(f"""
        install -d -m 700 -o www-data /home/shop /var/lib/prometheus/node-exporter
        install -m 600 -o www-data /dev/null /home/shop/log
        systemd-run -q {SERVERS}/bin/redis-server --bind 127.0.0.1 --save ''
        systemctl enable --now weir
    """)
    check_jails(machine)
    check_host_detector(machine)
    machine.wait_for(f"{SERVERS}/bin/redis-cli --raw xrange weir:changes - + | grep 198.51.100.4")

    net.connect(pair.server, "late0", pair.client, "late0")
    net.wait_for("the late interface", lambda: len(attachments(pair.server)) == 2)
    machine.run("systemctl start weir-metrics")
    machine.wait_for("grep -E '^weir_ban_stored.* 4$' /var/lib/prometheus/node-exporter/weir.prom")
    machine.run("systemctl stop weir-metrics")

    machine.run("logrotate -fs /run/turns /etc/logrotate.d/weir; test -s /var/log/weir/eve.json.1")
    another = "weir log send 'bad 2001:db8:'$((RANDOM % 9999 + 1))::1"
    machine.wait_for(f"{another}; grep -q weirlog /var/log/weir/eve.json")

    first = machine.unit("weir", "MainPID")
    machine.run("systemctl reload weir; echo '  jials: {a: b}' >>/etc/weir/weir.yaml")
    assert machine.ask("systemctl reload weir").returncode
    assert machine.unit("weir", "MainPID") == first
    machine.write("/etc/weir/weir.yaml", SETTINGS)
    machine.run(f"kill -KILL {first}")
    machine.wait_for("test $(systemctl show -P NRestarts weir) = 1; systemctl is-active weir")

    machine.run("touch /run/weir/of-another; systemctl stop weir; test -e /run/weir/of-another")
    assert machine.unit("weir", "Result") == "success"
    assert len(attachments(pair.server)) == 2
    assert_no_unit_failed(machine)


def test_a_preset_misses_its_logs_only_if_it_reads_nothing(machine):
    def wait_until_missed(*patterns):
        def missed():
            return set(machine.status("jail")["sources"]["files"]["problems"])

        net.wait_for(f"only {patterns} to be missed", lambda: missed() == set(patterns))

    machine.write(
        "/etc/weir/weir.yaml", "weir: {jails: {a: {preset: sshd}, b: {preset: apache-auth}}}"
    )
    machine.run("systemctl start weir")
    wait_until_missed("/var/log/apache2/*error.log", "/var/log/httpd/*error_log")
    machine.run("cd /var/log; touch auth.log; mkdir apache2; touch apache2/error.log")
    wait_until_missed()


def test_the_daily_import_of_snort_rules(machine):
    machine.run(
        "mkdir -p /etc/suricata /srv/rules /var/lib/suricata; cp /dev/null /srv/rules/et.rules"
    )
    machine.write("/srv/rules/a.rules", 'alert tcp any any -> any any (content:"a"; sid:77;)\n')
    machine.write(
        "/etc/suricata/update.yaml",
        "local: [/var/lib/weir-snort/snort.rules]\nsources: ['file:///srv/rules/et.rules']\n",
    )
    machine.write("/etc/weir/snort.env", "ARGUMENTS=http://127.0.0.1:8000/a.rules --keep-commented")
    machine.write("/usr/local/bin/suricata-update", UPDATE)
    machine.run("""
        chmod +x /usr/local/bin/suricata-update
        systemd-run -q -u rules python3 -m http.server -b 127.0.0.1 -d /srv/rules
    """)
    machine.wait_for("curl -s http://127.0.0.1:8000")
    updated = "grep sid:77 /var/lib/suricata/rules/suricata.rules"
    machine.run(f"systemctl start weir-snort-rules; {updated}")

    machine.run("rm /srv/rules/a.rules /var/lib/suricata/rules/suricata.rules")
    assert machine.ask("systemctl start weir-snort-rules").returncode
    machine.run(f"{updated}; systemctl is-failed weir-snort-rules")
    assert machine.unit("weir-snort-rules.timer", "UnitFileState") == "disabled"


def test_bans_outlast_reboot_and_upgrade_but_not_removal(machine, pair):
    machine.run(f"weir ban add {CLIENT}")
    # As a network manager would, this adds the route once weir has had its turn.
    machine.write(
        "/etc/systemd/system/network.service",
        "[Unit]\nAfter=network-pre.target\nBefore=network-online.target\n[Service]\nType=oneshot\n"
        "ExecStart=sh -c 'ip link >/run/links; ip route replace default dev eth0'\n"
        "[Install]\nWantedBy=multi-user.target\n",
    )
    machine.run("systemctl enable network")

    def reboot():
        machine.shut_down()
        pair.server.run("ip route del default")
        machine.boot()
        assert_no_unit_failed(machine)
        assert attachments(pair.server)
        wait_until_dropped(pair)

    reboot()
    machine.write("/etc/weir/weir.yaml", "weir: {ban: {interfaces: [eth0], attach: generic}}\n")
    machine.run("systemctl enable weir")
    reboot()
    assert "xdp" in machine.run("cat /run/links")

    machine.run("mkdir -p /var/lib/prometheus/node-exporter; systemctl start weir-metrics")
    machine.wait_for("test -s /var/lib/prometheus/node-exporter/weir.prom")
    daemon, links = machine.unit("weir", "MainPID"), machine.run("ls -i /sys/fs/bpf/weir/ban/link*")
    machine.run(INSTALL)
    assert machine.unit("weir", "MainPID") not in (daemon, "0")
    assert machine.run("ls -i /sys/fs/bpf/weir/ban/link*") == links
    wait_until_dropped(pair)

    machine.run("dpkg --no-triggers -r weir-suricata weir; test -s /var/lib/weir/bans.db")
    net.wait_for("XDP to detach", lambda: not attachments(pair.server))
    wait_until_reached(pair)
    assert "weir" not in machine.run("ls /sys/fs/bpf")
    machine.run("dpkg --no-triggers -P weir-suricata weir")
    left = machine.run("find /etc /var/lib /var/log /usr/lib/weir* -iname '*weir*' 2>&- || true")
    assert left == ""
