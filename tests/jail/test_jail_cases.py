"""What operators of fail2ban run into, with the shipped jails."""

import pytest

from lab import net
from lab.jails import append, sshd_line
from lab.journald import Journald
from lab.node import SANITIZED

ONE = "192.0.2.7"
WRONG_PASSWORD = f"Failed password for root from {ONE} port 4000 ssh2"


@pytest.fixture
def sshd(site):
    return {"preset": "sshd", "files": site.log, "maxretry": 3}


def test_an_open_connection_is_cut_and_the_allow_list_frees_it_at_once(site, sshd):
    site.start(sshd=sshd)
    listener, client = site.listen(22), site.dial(ONE, 22)
    with listener.accept()[0] as server:
        site.write(sshd_line(WRONG_PASSWORD) * 3, 3)
        client.setblocking(True)
        client.send(b"held back")
        net.wait_for("a drop", site.drops)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.recv(100)
        site.reload({"ban.allow": [ONE]}, sshd=sshd)
        server.settimeout(60)
        assert server.recv(100) == b"held back"


def test_a_containers_published_port_is_closed_too(site, sshd):
    container = net.Host(site.cleanup)
    net.connect(site.server, "docker0", container, "eth0")
    site.server.run("ip addr add 172.17.0.1/24 dev docker0")
    container.run(
        "ip -batch -", "addr add 172.17.0.2/24 dev eth0\nroute add default via 172.17.0.1"
    )
    site.server.set("ipv4/ip_forward", 1)
    chain = "type nat hook prerouting priority dstnat; tcp dport 22 dnat to 172.17.0.2;"
    site.server.run("nft -f -", f"table ip docker {{\nchain published {{ {chain} }}\n}}\n")
    site.listen(22, container)
    site.start(sshd=sshd)
    assert site.served(ONE, 22)
    site.write(sshd_line(WRONG_PASSWORD) * 3, 3)
    assert not site.served(ONE, 22)


def test_failures_from_one_ipv6_network_ban_the_network(site, sshd):
    site.start(sshd=sshd | {"ipv6-prefix": 64}, single=sshd | {"ipv6-prefix": 128})
    lines = [sshd_line(WRONG_PASSWORD.replace(ONE, f"2001:db8::{n}")) for n in (1, 2, 3)]
    site.write("".join(lines), 6)
    assert list(site.bans()) == [("sshd", "2001:db8::/64")]
    assert not site.served("2001:db8::99", 22)
    assert site.served("2001:db8:0:1::1", 22)


def test_a_renamed_log_and_the_new_one_both_count(site, sshd):
    site.start(sshd=sshd | {"maxretry": 2})
    old = site.log.rename(site.folder / "test.log.1")
    append(site.log, sshd_line(WRONG_PASSWORD))
    site.reach("failures", 1)
    append(old, sshd_line(WRONG_PASSWORD))
    assert site.reach("failures", 2)["bans"] == 1


def test_without_auth_log_the_journal_counts(site):
    journald = Journald(site.server).start()
    site.node.program = site.folder / "weir-without-var-log"
    site.node.program.write_text(
        "#!/bin/sh\nexec unshare --mount --propagation private sh -ec "
        f"""'mount -t tmpfs weir-test /var/log; exec "$0" "$@"' {SANITIZED} "$@"\n"""
    )
    site.node.program.chmod(0o700)
    site.start(
        {"log.journal-directory": journald.directory}, sshd={"preset": "sshd", "maxretry": 1}
    )
    journald.send(WRONG_PASSWORD, SYSLOG_IDENTIFIER="sshd")
    site.reach("bans", 1)
    assert not site.served(ONE, 22)


def test_a_line_without_a_year_that_is_two_hours_ahead_counts_now(site, sshd):
    append(site.log, sshd_line(WRONG_PASSWORD, ago=-7200))
    site.start(sshd=sshd | {"maxretry": 2})
    assert site.reach("failures", 1)["too_old"] == 0
    assert site.write(sshd_line(WRONG_PASSWORD, ago=-7200), 1)["bans"] == 1
    assert site.lengths() == {("sshd", ONE): 600}


def test_an_address_in_a_user_name_is_not_banned(site, sshd):
    site.start(sshd=sshd)
    site.write(sshd_line(f"Invalid user x from 198.51.100.1 from {ONE} port 4000") * 3, 3)
    assert site.node.banned() == {ONE}


def test_a_repeated_message_counts_each_time(site, sshd):
    site.start(sshd=sshd | {"maxretry": 5})
    assert site.write(sshd_line(f"message repeated 4 times: [ {WRONG_PASSWORD}]"), 4)["bans"] == 0
    assert site.write(sshd_line(WRONG_PASSWORD), 1)["bans"] == 1


def test_sshd_session_counts(site, sshd):
    site.start(sshd=sshd)
    assert site.write(sshd_line(WRONG_PASSWORD, process="sshd-session[123]") * 3, 3)["bans"] == 1
