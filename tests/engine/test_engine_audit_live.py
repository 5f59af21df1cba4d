"""An audit of real transfers, beside a Suricata without weir."""

import pytest

from lab.suricata import MARKER_SID
from lab.traffic import MB, Traffic
from lab.twins import Twins, pair_on_one_cpu


@pytest.mark.full
@pytest.mark.parametrize("attach", ["socket", "xdp"])
def test_audit_changes_nothing_and_finds_no_loss(cleanup, suricata, tmp_path, attach):
    pair = pair_on_one_cpu(cleanup)
    traffic = Traffic(pair, tmp_path / "www", 20 * MB)
    twins = Twins(cleanup, suricata, tmp_path, attach, pair.client)
    twins.start(settings={"weir.offload.mode": "audit"})
    for transfer in (traffic.tls, traffic.http, traffic.upload, traffic.udp):
        assert twins.skipped(transfer, "would_skip_packets") > 5000
    twins.finish()

    twins.assert_same()
    assert MARKER_SID in twins.sids()
    counters = twins.weir.stats()["weir"]["offload"]
    assert (counters["skipped_packets"], counters["would_lose_alerts"]) == (0, 0)
