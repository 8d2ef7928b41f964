"""Make docs/images/farm.jpg: the demo's drawn stations on the farm page.

python -m benchmarks.farm_screenshot
"""

import tempfile
import threading

from leafscout.demo.stations import run_stations
from leafscout.outputs.mqtt.settings import BrokerSettings
from testkit.broker import Broker, wait_for
from testkit.browser import chromium, open_page
from testkit.farm import FarmProcess, Webhook
from testkit.needs import ROOT

with (
    tempfile.TemporaryDirectory() as folder,
    Broker(folder) as broker,
    Webhook() as hook,
    FarmProcess(folder, broker, "--notify", hook.url) as farm,
    chromium() as browser,
):
    settings = BrokerSettings(url=broker.url)
    stop = threading.Event()
    threading.Thread(target=run_stations, args=(settings, stop), daemon=True).start()
    wait_for(lambda: "Nursery" in farm.get(""))
    with open_page(browser, farm.url, {"width": 1280, "height": 830}) as page:
        page.screenshot(path=ROOT / "docs" / "images" / "farm.jpg", quality=85)
    stop.set()
