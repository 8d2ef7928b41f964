"""The farm from its start to its stop."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing

from leafscout.core.errors import LeafscoutError
from leafscout.farm.alerts import Alerts
from leafscout.farm.hub import Hub
from leafscout.farm.page import FarmPage
from leafscout.farm.settings import FarmConfig
from leafscout.farm.store import Store
from leafscout.findings.advice import load_advice
from leafscout.service.host import compact_memory, default_state_dir, holding
from leafscout.service.systemd import Supervisor
from leafscout.web.settings import is_loopback

log = logging.getLogger(__name__)


def serve_farm(
    config: FarmConfig, stop: threading.Event, on_ready: Callable[[], None] = lambda: None
) -> None:
    """Run until `stop` is set."""
    compact_memory()
    state_dir, book = config.state_dir or default_state_dir() / "farm", load_advice(config.advice)
    alerts, supervisor = Alerts(config.notify, book), Supervisor()
    with holding(state_dir), closing(Store(state_dir)) as store, ExitStack() as stack:
        with store.writing() as db:
            alerts.enrol(db)
        hub = Hub(config, store, book)
        stack.enter_context(hub.connection)
        hub.connection.connected.wait(2)
        site = stack.enter_context(closing(FarmPage(config, hub, alerts).site))
        stack.enter_context(closing(alerts)).start(store, site.start("the farm page"))
        if alerts.recipients and not config.notify.link and is_loopback(config.web.address[0]):
            log.warning("the link in an alert will open only on this computer: see `listen` and `link`")
        supervisor.tell("READY=1")
        on_ready()
        while not stop.is_set():
            hub.turn(stop)
            if not hub.connection.alive:
                raise LeafscoutError("the connection to the broker has failed: start again")
            supervisor.feed()
        supervisor.tell("STOPPING=1")
