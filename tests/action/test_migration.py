"""A server's jail.local runs under fail2ban, is migrated by the guide, and then does the same."""

import re
import shlex
import socket
import sqlite3
import stat
from contextlib import closing

import pytest

from lab import ROOT, WEIR, net
from lab.fail2ban import Fail2ban, Server
from lab.jails import SERVER, append, stamp
from lab.services import SECRET, Mail
from weir.fail2ban.jail import read_jails

JAIL_LOCAL = """\
[DEFAULT]
ignoreip = 127.0.0.1/8 ::1 home.example.org
bantime = 1h
maxretry = 3
usedns = no
backend = polling
banaction = nftables
banaction_allports = nftables[type=allports]
destemail = admin@example.org
sender = fail2ban@example.org
action = %(action_mw)s
logpath = {logs}/%(__name__)s.log

[sshd]
enabled = true
action = %(action_mwl)s
         %(action_abuseipdb)s[abuseipdb_apikey="{secret}", abuseipdb_category="18,22"]

[nginx-http-auth]
enabled = true

[nginx-botsearch]
enabled = true
maxretry = 2
action = %(action_mw)s
         cloudflare-token[cfzone="abc", cftoken="{secret}"]

[nginx-limit-req]
enabled = true
bantime = 10m
action = %(action_)s

[postfix-sasl]
enabled = true

[dovecot]
enabled = true
bantime = 1d

[shop]
enabled = true
filter =
failregex = wrong password from <ADDR>$
port = 8443
bantime = 8
bantime.increment = true
bantime.multipliers = 1 225

[recidive]
enabled = true
"""
NGINX_ERROR = '{slashed} [error] 7#7: *1 {text}, client: {ip}, server: x, request: "GET / HTTP/1.1", host: "x"'  # noqa: E501
# Each jail's port, and a failure.
JAILS = {
    "sshd": (22, "{syslog} x sshd[7]: Failed password for root from {ip} port 4000 ssh2"),
    "nginx-http-auth": (443, NGINX_ERROR.replace("{text}", 'user "a": password mismatch')),
    "nginx-botsearch": (80, '{ip} - - [{access}] "GET /wp-login.php HTTP/1.1" 404 1 "-" "-"'),
    "nginx-limit-req": (
        80,
        NGINX_ERROR.replace("{text}", 'limiting requests, excess: 1.0 by zone "a"'),
    ),
    "postfix-sasl": (
        25,
        "{syslog} x postfix/smtpd[7]: warning: unknown[{ip}]: SASL LOGIN authentication failed: x",
    ),
    "dovecot": (
        993,
        "{syslog} x dovecot: imap-login: Disconnected (auth failed, 1 attempts in 2 secs): "
        "user=<a>, method=PLAIN, rip={ip}, lip=203.0.113.1, TLS",
    ),
    "shop": (8443, "{iso} wrong password from {ip}"),
}
OTHER_PORT = 5432
IGNORED = "192.0.2.200"
REPEATED = ("sshd", "postfix-sasl", "dovecot")


class Scene:
    """The same attacks for either program, from a network of its own."""

    def __init__(self, site, web, mail, network, lengths):
        self.site, self.web, self.mail = site, web, mail
        self.network, self.lengths = network, lengths
        self.addresses = {jail: f"{network}.{n}" for n, jail in enumerate(JAILS, 1)}
        self.addresses["recidive"] = f"{network}.100"

    def attack(self, jail, address):
        forms = {"syslog": "%b %e %T", "slashed": "%Y/%m/%d %T", "access": "%d/%b/%Y:%T %z"}
        dates = {name: stamp(0, form) for name, form in forms.items()}
        line = JAILS[jail][1].format(ip=address, iso=stamp(), **dates)
        append(self.site.folder / f"{jail}.log", f"{line}\n" * (3 - (jail == "nginx-botsearch")))

    def mails(self):
        found = []
        for message in list(self.mail.messages):
            jail, address = re.search(r"\] (\S+): banned (\S+)|$", message["Subject"]).groups("")
            if address.startswith(self.network):
                found.append((jail, address.removeprefix(self.network), message["To"]))
        return sorted(found)

    def own(self, addresses):
        return sorted(x.removeprefix(self.network) for x in addresses if x.startswith(self.network))

    def is_closed(self, address, port):
        self.site.take(address)
        with self.site.client.inside(), socket.socket() as probe:
            probe.settimeout(0.25)
            probe.bind((address, 0))
            return probe.connect_ex((SERVER, port)) != 0

    def play(self, has_ended):
        shopper, repeater = self.addresses["shop"], self.addresses["recidive"]
        for jail in JAILS:
            self.attack(jail, IGNORED)
        # Alone, since a busy fail2ban skips a ban that would be over already.
        self.attack("shop", shopper)
        net.wait_for("the first mail", self.mails)
        for jail in JAILS.keys() - {"shop"}:
            self.attack(jail, self.addresses[jail])
        for jail in REPEATED:
            self.attack(jail, repeater)
        net.wait_for("the mails", lambda: len(self.mails()) == 10)
        net.wait_for("the shop's first ban to end", lambda: has_ended(shopper))
        self.attack("shop", shopper)
        net.wait_for("a longer ban", lambda: self.lengths().get(("shop", shopper), 0) > 8)
        net.wait_for("its mail", lambda: len(self.mails()) == 11)
        net.wait_for("the reports", lambda: len(self.own(x["ip"] for x in self.web.reports)) == 2)
        net.wait_for("the rule", lambda: self.own(self.web.blocked()))
        for jail, (port, _) in [*JAILS.items(), ("recidive", (OTHER_PORT, ""))]:
            net.wait_for(jail, lambda a=self.addresses[jail], p=port: self.is_closed(a, p))
            if jail != "recidive":
                self.site.connect(self.addresses[jail], OTHER_PORT)
                self.site.connect(IGNORED, port)
        return self.outcome()

    def outcome(self):
        lengths = self.lengths().items()
        return {
            "bans": {
                (jail, *self.own([ip])): length for (jail, ip), length in lengths if self.own([ip])
            },
            "mails": self.mails(),
            "reports": sorted(
                (*self.own([x["ip"]]), x["categories"], "Failed password" in x["comment"])
                for x in self.web.reports
                if self.own([x["ip"]])
            ),
            "rules": self.own(self.web.blocked()),
        }


def configure_fail2ban(site, web, debian):
    text = JAIL_LOCAL.format(logs=site.folder, secret=SECRET)
    server = Server(Fail2ban(debian), site.server, site.folder, text)
    logs = {name: site.folder / f"{name}.log" for name in JAILS} | {"recidive": server.log_file}
    for log in logs.values():
        log.touch()
    (server.etc / "jail.d/paths.local").write_text(
        "".join(f"[{name}]\nlogpath = {log}\nbackend = polling\n" for name, log in logs.items())
    )
    # The stock actions, but for where they send to.
    folder = server.etc / "action.d"
    for name, service in (("abuseipdb", "abuseipdb"), ("cloudflare-token", "cloudflare")):
        path = folder / f"{name}.conf"
        path.write_text(path.read_text().replace(f"https://api.{service}.com", web.url))
    (folder / "mail-whois-common.local").write_text("[DEFAULT]\n_whois = echo\n")
    (folder / "sendmail-common.local").write_text(
        "[Definition]\nactionstart =\nactionstop =\n[Init]\nfq-hostname = x\nmailcmd = "
        "curl -s smtp://127.0.0.1 --mail-from <sender> --mail-rcpt <dest> --crlf -T -\n"
    )
    return server


def name_the_home(site, monkeypatch):
    """Gives the servers a hosts file with the name that is in ignoreip, and no DNS."""
    hosts, start = site.folder / "hosts", site.server.start
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n{IGNORED} home.example.org\n")
    (site.folder / "nsswitch.conf").write_text("hosts: files\n")
    names = ("hosts", "nsswitch.conf")
    mounts = " && ".join(f"mount --bind {site.folder}/{name} /etc/{name}" for name in names)
    inside = f"unshare -m sh -c '{mounts} && exec \"$@\"' -"
    monkeypatch.setattr(site.server, "start", lambda line, log: start(f"{inside} {line}", log))


def follow_the_guide(site, server):
    page = (ROOT / "docs/guide/fail2ban.md").read_text().partition("## Importing its jails")[2]
    for line in re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines():
        match shlex.split(line.replace("/etc/weir", str(site.folder)), comments=True):
            case ["weir", "import", *words]:
                site.node.weir("import", *words, "--from", server.etc)
            case ["weir", *words]:
                site.node.weir(*words)
            case ["echo", text, ">>", path]:
                append(site.folder / path, f"{text}\n")
            case ["systemctl", "disable", "--now", "fail2ban"]:
                server.stop()
            case ["systemctl", "enable", "weir"]:
                pass
            case ["systemctl", "reload-or-restart", "weir"]:
                site.node.start()
            case words:
                pytest.fail(f"the guide has a step that this test does not know: {words}")


@pytest.mark.parametrize("debian", [13, pytest.param(12, marks=pytest.mark.full)])
def test_each_jail_bans_notifies_and_escalates_as_it_did(site, web, debian, monkeypatch):
    def their_lengths():
        with closing(sqlite3.connect(server.database, timeout=60)) as link:
            rows = link.execute("SELECT jail, ip, bantime FROM bips").fetchall()
        return {(jail, address): length for jail, address, length in rows}

    site.node.program = WEIR
    site.node.configure({"ban.interfaces": ["eth0"]})
    name_the_home(site, monkeypatch)
    mail = Mail(site.server)
    for port in {OTHER_PORT, *(port for port, _ in JAILS.values())} - {25}:
        site.listen(port)
    with site.server.inside():
        site.cleanup.enter_context(socket.create_server((SERVER, 25)))
    site.ports.add(25)
    server = configure_fail2ban(site, web, debian).start()
    before = Scene(site, web, mail, "192.0.2", their_lengths)
    theirs = before.play(lambda address: f"[shop] Unban {address}" in server.log)
    assert {jail for jail, _ in theirs["bans"]} == {*JAILS, "recidive"}
    assert (theirs["bans"]["shop", ".7"], theirs["bans"]["recidive", ".100"]) == (1800, 604800)

    follow_the_guide(site, server)
    after = Scene(site, web, mail, "198.51.100", site.lengths)
    assert after.play(lambda address: ("shop", address) not in site.bans()) == theirs

    # The old bans hold, and only that of Cloudflare's jail was made anew, from the log.
    assert before.is_closed(before.addresses["recidive"], OTHER_PORT)
    assert before.is_closed(before.addresses["sshd"], 22)
    more = [(*mail, "admin@example.org") for mail in (("nginx-botsearch", ".3"), ("test", ".1"))]
    assert before.mails() == sorted(theirs["mails"] + more)
    site.node.weir("ban", "flush", "--jail", "nginx-botsearch")
    net.wait_for(
        "the rules' end", lambda: all("weir" not in x["notes"] for x in [*web.rules.values()])
    )
    assert after.own(web.blocked()) == []
    assert site.node.status("action")["counters"]["failed"] == 0
    assert SECRET not in (site.folder / "jails.yaml").read_text() + site.node.log
    modes = [stat.S_IMODE(x.stat().st_mode) for x in (site.folder / "jails.yaml.secrets").iterdir()]
    assert modes == [0o600] * 2


@pytest.mark.parametrize(
    ("options", "settings", "note"),
    [
        (
            "action = %(action_cf_mwl)s\ncfemail = a@example.org\ncfapikey = k",
            {"recipe": "cloudflare", "login": "a@example.org"},
            "also close this machine's http",
        ),
        ("action = mail[dest='a, b@example.org']", {"to": ["a", "b@example.org"]}, "sends no mail"),
        ("action = %(action_mw)s", {"to": ["root@localhost"], "from": "root"}, "no whois"),
        (
            "action = smtp.py[host=mx:587, user=me, password=p, dest=a@example.org]",
            {"url": "smtp://mx:587", "login": "me"},
            "STARTTLS",
        ),
        ("action = abuseipdb", None, "its abuseipdb_apikey is not set"),
        ("action = cloudflare-token[cftoken=k]", None, "cfzone"),
        ("action = sendmail[dest='$(id)']", None, "its dest is not usable"),
        ("logpath = /var/log/fail2ban.log\nbackend = polling", None, "fail2ban's own log"),
    ],
)
def test_stock_actions(tmp_path, options, settings, note):
    for path in Fail2ban(13).etc.iterdir():
        if path.name != "jail.d":
            (tmp_path / path.name).symlink_to(path)
    (tmp_path / "jail.local").write_text(f"[sshd]\nenabled = true\n{options}\n")
    (jail,) = read_jails(tmp_path)
    assert note in " ".join(jail.notes)
    assert (
        settings.items() <= jail.notifiers[0].settings.items() if settings else not jail.notifiers
    )
