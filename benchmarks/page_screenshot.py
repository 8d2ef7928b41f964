"""Make docs/images/page.jpg: the real service and model, on drawn plants.

python -m benchmarks.page_screenshot
"""

import re
import tempfile

from testkit.broker import Broker
from testkit.browser import chromium, open_page
from testkit.needs import LEAFSCOUT, ROOT
from testkit.service import Service

_READY = "#latest .finding:nth-of-type(3)"

with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker, chromium() as browser:
    words = "--source", "drawn://row", "--name", "row 3", "--device-id", "greenhouse", "--broker", broker.url
    with Service(folder, *words, "--web", 0, config='clock = "trusted"', command=LEAFSCOUT) as service:
        service.says("the page is at")
        url = re.search(r"the page is at (\S+)", service.log)[1]
        with open_page(browser, url, {"width": 1366, "height": 850}) as page:
            page.wait_for_selector(_READY, timeout=300_000)
            page.wait_for_selector("#boxes div:not(.right)")
            page.screenshot(path=ROOT / "docs" / "images" / "page.jpg", quality=85)
