"""Turns fail2ban's stock actions for mail, AbuseIPDB and Cloudflare into weir's recipes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .actions import definition_of
from .definition import Call
from .ini import ConfigError
from .values import is_true, words

MAILBOX = re.compile(r"[-\w@.+=%/'&#!$*?^`{|}~]{1,255}", re.ASCII)
URL = re.compile(r"https?://[-\w.:/%@\[\]]+", re.ASCII)
USUAL_MAILER = re.compile(r"(/usr/sbin/)?sendmail\b|$")

Option = Callable[[str], str]


@dataclass
class Notifier:
    settings: dict[str, str | bool | list[str]]
    secret: str = ""
    notes: list[str] = field(default_factory=list, compare=False)


def checked(pattern: str | re.Pattern[str], text: str, key: str) -> str:
    if not re.fullmatch(pattern, text):
        raise ConfigError(f"its {key} is {'not usable' if text else 'not set'}")
    return text


def secret_of(option: Option, key: str) -> str:
    return checked(r"[ -~]{1,4000}", option(key), key)


def mail_to(option: Option) -> Notifier:
    recipients = [checked(MAILBOX, name, "dest") for name in words(option("dest")) or ["root"]]
    notifier = Notifier({"recipe": "mail", "to": recipients})
    # weir adds the host's name to a sender that has no domain.
    if sender := option("sender").removesuffix("@<fq-hostname>").removesuffix("@<sh-hostname>"):
        notifier.settings["from"] = checked(MAILBOX, sender, "sender")
    return notifier


def mail(option: Option) -> Notifier:
    notifier = mail_to(option)
    notifier.notes.append(
        "mail goes to the SMTP server on localhost, one for each ban, with its lines but no whois"
    )
    if not USUAL_MAILER.match(option("mailcmd")):
        notifier.notes.append("mailcmd is not carried over: name its server in the action's url")
    return notifier


def smtp(option: Option) -> Notifier:
    notifier = mail_to(option)
    host = checked(r"[-\w.:\[\]]+", option("host") or "localhost", "host")
    notifier.settings["url"] = f"smtp://{host}"
    if option("user"):
        notifier.settings["login"] = checked(MAILBOX, option("user"), "user")
        notifier.secret = secret_of(option, "password")
        notifier.notes.append("the mail server must offer STARTTLS, or it gets no password")
    elif is_true(option("ssl")):
        notifier.notes.append("mail without a login uses no STARTTLS: give it an smtps:// url")
    return notifier


def abuseipdb(option: Option) -> Notifier:
    secret, command = secret_of(option, "abuseipdb_apikey"), option("actionban")
    if not (url := URL.search(command)) or not url[0].endswith("/api/v2/report"):
        raise ConfigError("it does not call version 2 of the API")
    categories = words(option("abuseipdb_category"))
    notifier = Notifier({"recipe": "abuseipdb", "url": url[0]}, secret)
    notifier.settings["categories"] = [
        checked(r"[0-9]{1,9}", word, "abuseipdb_category") for word in categories or [""]
    ]
    notifier.settings["send-lines"] = "<matches>" in command
    return notifier


def cloudflare(option: Option) -> Notifier:
    secret = secret_of(option, "cftoken")
    url = checked(URL, option("_cf_api_url"), "cfzone or _cf_api_url")
    notifier = Notifier({"recipe": "cloudflare", "url": url}, secret)
    if "X-Auth-Email" in option("_cf_api_prms"):
        notifier.settings["login"] = checked(MAILBOX, option("cfuser"), "cfuser")
    if mode := option("cfmode"):
        notifier.settings["mode"] = checked(r"[a-z_]{1,255}", mode, "cfmode")
    return notifier


READERS = {
    r"(send)?mail(-(whois|lines|geoip|buffered|ipjailmatches|ipmatches|matches))*": mail,
    r"smtp\.py": smtp,
    r"abuseipdb": abuseipdb,
    r"cloudflare(-token)?": cloudflare,
}


def notifier_of(folder: Path, call: Call) -> Notifier | None:
    """None if the action is of another kind."""
    for name, read in READERS.items():
        if re.fullmatch(name, call.name):
            get = call.options.get if read is smtp else definition_of(folder, call).get
            return read(lambda key: get(key) or "")  # noqa: B023
    return None


def read_notifiers(
    folder: Path, actions: list[Call], notes: list[str]
) -> tuple[list[Notifier], list[Call]]:
    """Also returns the actions of other kinds."""
    notifiers, others = [], []
    for call in actions:
        try:
            if notifier := notifier_of(folder, call):
                notifiers.append(notifier)
                notes += notifier.notes
            else:
                others.append(call)
        except ConfigError as error:
            notes.append(f"the action {call.name} is not carried over: {error}")
    return notifiers, others
