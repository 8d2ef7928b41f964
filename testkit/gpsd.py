"""A real gpsd, fed by a receiver that heads east at 1 m/s and stays in one place."""

import os
import signal
import subprocess
from contextlib import contextmanager
from functools import reduce
from operator import xor
from pathlib import Path

from testkit.needs import need_program

PLACE = (-33.4489, -70.6693)


def nmea(seconds):
    for second in range(seconds):
        clock, place = f"09{second // 60:02}{second % 60:02}.00", "3326.93400,S,07040.15800,W"
        for body in (
            f"GPRMC,{clock},A,{place},1.944,90.0,140726,,,A",
            f"GPGGA,{clock},{place},1,09,0.9,520,M,28,M,,",
        ):
            yield f"${body}*{reduce(xor, body.encode()):02X}\r\n"


@contextmanager
def gpsfake(folder, port):
    (folder / "rig.nmea").write_text("".join(nmea(1200)))
    gpsd_home = str(Path(need_program("gpsd")).parent)
    command = [need_program("gpsfake"), "-q", "-n", "-c", "0.05", "-P", str(port), str(folder / "rig.nmea")]
    environment = os.environ | {"GPSD_HOME": gpsd_home, "TMPDIR": str(folder), "PATH": os.defpath}
    process = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        # gpsfake names a piece of shared memory after its port, and leaves it behind.
        subprocess.run(["ipcrm", "-M", f"0x4770{port:04x}"], capture_output=True, check=False)
