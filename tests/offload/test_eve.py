"""The comparison behind `weir verify`."""

import copy
import random

import pytest

from weir import eve


def alert(packet, sid=1, **flow):
    return {
        "timestamp": f"2026-01-01T00:00:{packet:02}.000000+0000",
        "event_type": "alert",
        "flow_id": random.random(),
        "pcap_cnt": packet,
        "proto": "TCP",
        "src_ip": "10.0.0.1",
        "src_port": 1,
        "dest_ip": "10.0.0.2",
        "dest_port": 2,
        "alert": {"signature_id": sid},
        "flow": {"pkts_toserver": packet, **flow},
    }


def compare(stock_runs, weir_runs):
    return eve.compare(*([eve.collect(run) for run in runs] for runs in (stock_runs, weir_runs)))


def test_order_and_ids_do_not_matter():
    assert compare([[alert(1), alert(2)]], [[alert(2), alert(1, reason="shutdown")]]) == []


def test_difference_names_the_field():
    (difference,) = compare([[alert(1), alert(2)]], [[alert(1), alert(2, pkts_toserver=9)]])
    assert str(difference) == (
        "changed alert, TCP 10.0.0.1:1 - 10.0.0.2:2, sid 1, packet 2; "
        "flow.pkts_toserver was 2, is 9"
    )


def test_what_varies_without_weir_is_unstable_but_hides_no_lost_alert():
    stock = [[alert(1), alert(2)], [alert(1), alert(3)]]
    assert len(eve.unstable([eve.collect(run) for run in stock])) == 1
    assert compare(stock, [[alert(1), alert(3)]]) == []
    assert [item.kind for item in compare(stock, [[alert(2)]])] == ["missing"]


@pytest.mark.parametrize("seed", range(30))
def test_any_one_change_is_found(seed):
    rng = random.Random(seed)
    stock = [alert(rng.randint(1, 9), rng.randint(1, 3)) for _ in range(30)]
    weir = rng.sample(copy.deepcopy(stock), len(stock))
    kind = rng.choice(["missing", "extra", "changed"])
    if kind == "changed":
        rng.choice([weir[0], weir[0]["flow"]])[rng.choice(["timestamp", "new"])] = "other"
    else:
        weir = weir[1:] if kind == "missing" else [weir[0], *weir]
    assert [item.kind for item in compare([stock, stock], [weir])] == [kind]
