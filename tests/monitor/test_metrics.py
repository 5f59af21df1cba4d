"""`weir metrics`, judged by promtool and node-exporter."""

import json
import re
import shlex
import subprocess
import time

from monitor_lab import PROMETHEUS, Exporter, checked, series

from lab import ROOT, WEIR, net
from lab.node import SANITIZED
from weir.metrics import catalog


def up(found):
    return {name.split('"')[1] for name in found if name.startswith("weir_up{") and found[name]}


def test_every_part_is_counted(busy):
    before = busy.node.status("offload")["counters"]
    text = busy.node.weir("metrics")
    found, sensor = checked(text), f'sensor="{busy.link}"'
    assert up(found) == {"offload", "ban", "jail", "host", "fleet"}
    skipped = found[f'weir_offload_skipped_packets_total{{{sensor},reason="udp"}}']
    after = busy.node.status("offload")["counters"]
    assert 0 < before["skipped_packets"] <= skipped <= after["skipped_packets"]
    assert found[f'weir_offload_rule_hits_total{{{sensor},sid="77"}}'] > 0
    expected = {
        f'weir_attached{{part="offload",interface="{busy.link}",{sensor}}}': 1,
        'weir_attached{part="ban",interface="eth0"}': 1,
        'weir_banned{jail="web"}': 1,
        'weir_banned{jail="rest"}': 0,
        'weir_jail_failures_total{jail="web"}': 3,
        'weir_source_read_bytes_total{source="files"}': busy.log.stat().st_size,
        'weir_host_profiles{state="normal"}': 1,
        "weir_host_profile_anomalies": 5,
        "weir_metrics_errors": 0,
    }
    assert {name: found[name] for name in expected} == expected
    assert "# TYPE weir_jail_failures_total counter\n" in text
    assert "# TYPE weir_jail_tracked_addresses gauge\n" in text


def test_the_catalog_knows_every_counter(busy):
    parts = {status["part"]: status for status in busy.node.json("status")}
    for part in ("offload", "ban", "host", "fleet"):
        assert set(parts[part]["counters"]) == set(getattr(catalog, part.upper()))
    assert set(parts["jail"]["jails"]["web"]) - set(catalog.JAIL) == {
        *("dry_run", "latest_host_names")
    }
    sources = {name for source in parts["jail"]["sources"].values() for name in source}
    assert sources - {"problems"} == set(catalog.SOURCE)


def test_the_manuals_alerts_are_sound(busy, tmp_path):
    (rules,) = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/guide/monitoring.md").read_text(), re.S
    )
    (tmp_path / "rules.yml").write_text(rules)
    command = [PROMETHEUS / "promtool", "check", "rules", tmp_path / "rules.yml"]
    subprocess.run(command, check=True, capture_output=True)
    names = {name.partition("{")[0] for name in series(busy.node.weir("metrics"))}
    assert set(re.findall(r"\bweir_\w+", rules)) <= names


def test_two_suricatas_on_one_interface_stay_apart(busy, cleanup, tmp_path):
    busy.add_suricata(cleanup, tmp_path, {})
    found = checked(busy.node.weir("metrics"))
    assert found['weir_processes{part="offload"}'] == 2
    flows = {name for name in found if name.startswith("weir_offload_flows{")}
    assert flows == {f'weir_offload_flows{{sensor="{busy.link}{n}"}}' for n in ("", " #2")}


def test_node_exporter_serves_a_fresh_file_with_no_daemon(node, tmp_path):
    exporter = Exporter(node.host)
    path, elsewhere = exporter.folder / "weir.prom", tmp_path / "elsewhere"
    elsewhere.write_text("kept")
    path.symlink_to(elsewhere)
    words = [WEIR, "-c", node.config, "metrics", "-o", path, "--interval", "0.1"]
    with (tmp_path / "log").open("w") as log:
        writer = node.host.start(
            shlex.join(["sh", "-c", 'umask 77; exec "$@"', "sh", *map(str, words)]), log
        )
    net.wait_for("the file", lambda: not path.is_symlink())
    assert elsewhere.read_text() == "kept"
    assert up(exporter.scrape()) == set()
    assert not node.state_dir.exists()

    node.weir("ban", "add", "192.0.2.1", "--jail", 'a"b\\c')
    net.wait_for("the ban", lambda: exporter.scrape().get(r'weir_banned{jail="a\"b\\c"}') == 1)
    net.wait_for("the bans to be up", lambda: up(exporter.scrape()) == {"ban"})
    node.weir("ban", "detach")
    net.wait_for("the bans to be down", lambda: not up(exporter.scrape()))

    # It outlasts a folder that is away for a while.
    away = exporter.folder.rename(f"{exporter.folder}.away")
    try:
        net.wait_for("the complaint", lambda: "cannot write" in (tmp_path / "log").read_text())
    finally:
        away.rename(exporter.folder)
    now = time.time()
    net.wait_for("a fresh file", lambda: exporter.scrape()["weir_metrics_timestamp_seconds"] > now)
    net.stop(writer)
    assert writer.returncode == 0
    assert (tmp_path / "log").read_text().count("cannot write") == 1


def test_jail_labels_are_bounded(node):
    bans = [{"address": f"192.0.{n >> 8}.{n & 255}", "jail": f"jail{n}"} for n in range(300)]
    node.weir("ban", "add", "-f", "-", stdin="\n".join(map(json.dumps, bans)))
    node.weir("ban", "add", "192.0.2.9", "--time", "1h", "--since", "1000")
    found = checked(node.weir("metrics"))
    assert sum(name.startswith('weir_banned{jail="jail') for name in found) == 256
    assert (found['weir_banned{jail="(other)"}'], found['weir_banned{jail="manual"}']) == (44, 0)


def test_looking_brings_no_edited_setting_into_force(node):
    node.configure({"ban.max-bans": 100})
    node.weir("ban", "add", "192.0.2.1")
    node.configure({"ban.max-bans": 200})
    assert series(node.weir("metrics"))["weir_ban_capacity"] == 100


def test_bans_are_missed_only_where_they_are_used(node):
    def attached():
        found = series(node.weir("metrics"))
        return [found[name] for name in found if name.startswith("weir_attached")]

    node.weir("ban", "list")
    assert (attached(), node.json("top")[0]["problems"]) == ([], [])
    node.weir("ban", "restore")
    assert attached() == [1]
    node.weir("ban", "add", "192.0.2.1")
    node.weir("ban", "detach")
    assert attached() == [0]
    assert node.json("top")[0]["problems"]


def test_a_damaged_store_is_reported_and_left_alone(node):
    node.state_dir.mkdir()
    (node.state_dir / "bans.db").write_text("damaged" * 1000)
    (node.state_dir / "jails.db.damaged-1").touch()
    done = node.ask("metrics")
    found = checked(done.stdout)
    assert (done.returncode, up(found)) == (1, set())
    assert (found["weir_metrics_errors"], found["weir_damaged_files"]) == (1, 1)
    assert "bans.db: file is not a database" in done.stderr
    assert (node.state_dir / "bans.db").read_text() == "damaged" * 1000


def test_what_cannot_be_written_is_named(node, tmp_path):
    for path, cause in ((tmp_path / "no/weir.prom", "No such file"), (tmp_path, "it is not a")):
        done = node.ask("metrics", "-o", path, "--interval", "1")
        assert done.returncode == 1
        assert done.stderr.startswith(f"weir: cannot write {path}: {cause}")
    assert node.ask("metrics", "--interval", "1").returncode == 2


def test_the_probes_pass_the_sanitizers(busy):
    for subject, key in {"parts": "parts", "bans": "status", "census": "latest"}.items():
        assert json.loads(busy.host.run(f"{SANITIZED} -c {busy.node.config} peek {subject}"))[key]
