"""Sending the news through Apprise. Each address has its own thread and its own place in the news."""

import hashlib
import logging
import math
import sqlite3
import threading
import time
from collections import Counter

import apprise

from leafscout.core.errors import LeafscoutError
from leafscout.farm import news
from leafscout.farm.settings import NotifySettings
from leafscout.farm.store import Database, Store
from leafscout.findings.advice import AdviceBook

log = logging.getLogger(__name__)

_POLL_S = 0.5
_RETRY_S = 3.0, 300.0
_APART_S = 10.0


class Recipient:
    """One address. It is a secret, so people are shown only its place in the list and its kind."""

    def __init__(self, place: int, url: str) -> None:
        # These libraries' own lines name hosts, paths and tokens.
        for library in ("apprise", "urllib3", "requests"):
            logging.getLogger(library).propagate = False
            logging.getLogger(library).handlers = [logging.NullHandler()]
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise LeafscoutError(
                f"alert address {place} is not one that Apprise knows: write it like ntfys://HOST/TOPIC, "
                "tgram://TOKEN/CHAT, mailtos://USER:PASSWORD@DOMAIN or jsons://HOST/PATH"
            )
        self.key = hashlib.sha256(url.encode()).hexdigest()
        self.name = f"address {place} ({next(iter(self._apprise)).service_name})"
        self.counts: Counter[str] = Counter()
        """Alerts that were `sent`, and tries that `failed`."""
        self.failing = False

    def notify(self, alert: news.Alert) -> bool:
        """Try once, and say whether it was taken."""
        kind = apprise.NotifyType.FAILURE if alert.urgent else apprise.NotifyType.WARNING
        return bool(self._apprise.notify(alert.body, alert.title, kind, apprise.NotifyFormat.TEXT))

    def send(self, alert: news.Alert) -> bool:
        """Try once, count the outcome, and log when it changes."""
        sent = self.notify(alert)
        if sent == self.failing:
            outcome = "are getting through again" if sent else "fail, and are tried again: check it"
            log.warning("alerts to %s %s", self.name, outcome)
        self.counts["sent" if sent else "failed"] += 1
        self.failing = not sent
        return sent


def _recipients(settings: NotifySettings) -> list[Recipient]:
    return [Recipient(place, url.get_secret_value()) for place, url in enumerate(settings.urls, 1)]


def send_test(settings: NotifySettings) -> dict[str, bool]:
    """Send every address a message, and say by its name whether it took it."""
    if not settings.urls:
        raise LeafscoutError("there is no address for alerts: give `urls` in [notify], or --notify")
    body = "\n".join(filter(None, ["Alerts from your farm arrive here.", settings.link]))
    alert = news.Alert("A test from leafscout", body, urgent=False)
    return {recipient.name: recipient.notify(alert) for recipient in _recipients(settings)}


class Alerts:
    """News counts as told only once it has been taken, so an outage or a restart loses none."""

    def __init__(self, settings: NotifySettings, book: AdviceBook) -> None:
        self._settings, self._book, self._group_s = settings, book, settings.group_minutes * 60
        self.recipients = _recipients(settings)
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def enrol(self, db: Database) -> None:
        """Take up each address where it was left. A new one is told what happens from now on."""
        keys = [recipient.key for recipient in self.recipients]
        db.execute(f"DELETE FROM recipients WHERE key NOT IN ({','.join('?' * len(keys))})", keys)
        rows = [(key, news.latest(db)) for key in keys]
        if db.executemany("INSERT OR IGNORE INTO recipients VALUES (?, ?, 0)", rows).rowcount:
            news.forget_told(db, math.inf, 0)  # An alarm that it never heard must not hold back the next.

    def start(self, store: Store, page_url: str) -> None:
        """Begin sending."""
        link = self._settings.link or page_url
        for recipient in self.recipients:
            thread = threading.Thread(
                target=self._serve, args=(store, recipient, link), name="alerts", daemon=True
            )
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        """Give an alert that is on its way a moment to arrive."""
        self._stop.set()
        for thread in self._threads:
            thread.join(2)

    def _serve(self, store: Store, recipient: Recipient, link: str) -> None:
        wait_s, retry_s = _POLL_S, _RETRY_S[0]
        with store.reading() as db:
            told, sent_s = db.execute(
                "SELECT told, sent_s FROM recipients WHERE key = ?", (recipient.key,)
            ).fetchone()
            while not self._stop.wait(wait_s):
                wait_s = _POLL_S
                try:
                    if not news.is_due(db, told, sent_s, time.time(), self._group_s):
                        continue
                    through = news.latest(db)
                    if alert := news.compose(db, told, through, self._book, link):
                        if not recipient.send(alert):
                            wait_s, retry_s = retry_s, min(2 * retry_s, _RETRY_S[1])
                            continue
                        sent_s, wait_s, retry_s = time.time(), min(_APART_S, self._group_s), _RETRY_S[0]
                    told = through
                    with store.writing() as writer:
                        writer.execute(
                            "REPLACE INTO recipients VALUES (?, ?, ?)", (recipient.key, told, sent_s)
                        )
                except sqlite3.Error as error:
                    log.warning("cannot keep track of the alerts to %s (%s)", recipient.name, error)
                    wait_s = _APART_S
