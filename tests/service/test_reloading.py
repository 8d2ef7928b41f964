import signal
import socket
from dataclasses import replace

from testkit.broker import Broker, free_port, wait_for
from testkit.needs import SPOTTER
from testkit.painted import painted_model
from testkit.service import Service, Uploads
from testkit.spotter import blotted

CONFIG = """
stats_s = 1
{more}
[[cameras]]
uri = "{uri}"
[broker]
url = "{url}"
[model]
file = "farm.leafscout"
"""


def test_a_reload_takes_what_is_sound_and_keeps_the_old_otherwise(tmp_path):
    def reload(outcome, more="", url=None):
        path.write_text(CONFIG.format(more=more, uri=uploads.uri, url=url or broker.url))
        said = service.log.count(outcome)
        service.process.send_signal(signal.SIGHUP)
        wait_for(lambda: service.log.count(outcome) > said or service.process.poll() is not None, outcome)
        assert service.process.poll() is None, service.log

    def stats_say(**wanted):
        wait_for(lambda: wanted.items() <= farm.on("/stats")[-1].json.items(), wanted)

    uploads, path, model_file = Uploads(tmp_path), tmp_path / "leafscout.toml", tmp_path / "farm.leafscout"
    painted_model().save(model_file)
    with Broker(tmp_path) as broker, socket.create_server(("127.0.0.1", 0)) as taken:
        farm = broker.subscribe()
        path.write_text(CONFIG.format(more="", uri=uploads.uri, url=broker.url))
        with Service(tmp_path, "--config", path, command=SPOTTER) as service:
            uploads.add(blotted((200, 150)), 3)
            farm.wait("/detections")
            farm.wait("/stats")
            reload("not reloaded", "comands = []")
            reload("cannot reach", url=f"mqtt://127.0.0.1:{free_port()}")
            reload(
                "not reloaded",
                f'commands = ["picture"]\n[web]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"',
            )
            model_file.write_bytes(model_file.read_bytes()[:500])
            reload("is damaged or is not a leafscout model")
            wait_for(lambda: "damaged" in (farm.on("/stats")[-1].json["reload_problem"] or ""))
            stats_say(commands=[])
            replace(painted_model(), parts={}).save(model_file)
            reload("reloaded, with", 'commands = ["review"]')
            stats_say(commands=["review"], reload_problem=None)
            assert len(farm.on("/summary")[-1].json["open"]) == 1
            assert service.stop() == 0
        assert len(farm.findings()) == 1
        assert wait_for(lambda: [word for word in farm.texts("dev/status") if word != "online"]) == [
            "stopped"
        ]
