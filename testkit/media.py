"""Pictures and videos for tests."""

import struct
import subprocess

import numpy as np
import PIL.Image

from testkit.needs import need_program


def write_picture(path, image_rgb, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image_rgb).save(path, **{"quality": 95} | options)
    return path


def ffmpeg(*words, **options):
    subprocess.run([need_program("ffmpeg"), "-v", "error", "-y", *map(str, words)], check=True, **options)


def write_video(path, frames_rgb, fps=10, options=()):
    """Write H.264, as a camera would."""
    frames = np.stack(list(frames_rgb))
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{frames.shape[2]}x{frames.shape[1]}", "-r", fps
    h264 = "-c:v", "libx264", "-preset", "ultrafast", "-crf", 18, "-pix_fmt", "yuv420p"
    ffmpeg(*raw, "-i", "-", *h264, *options, path, input=frames.tobytes())
    return path


def quarters(size_wh=(96, 64)):
    """Return a picture that looks different when it is turned or mirrored, or has red and blue swapped."""
    colours = np.uint8([[(200, 40, 30), (50, 160, 60)], [(30, 60, 190), (220, 200, 70)]])
    return colours.repeat(size_wh[1] // 2, axis=0).repeat(size_wh[0] // 2, axis=1)


def difference(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(int) - other).mean()


def tagged(**tags):
    """Return `write_video`'s options for a container's tags. `apple_a_b` is `com.apple.quicktime.a.b`."""
    names = {
        name: name.replace("_", ".").replace("apple.", "com.apple.quicktime.") if "apple" in name else name
        for name in tags
    }
    keys = ("-movflags", "use_metadata_tags") * any("apple" in name for name in tags)
    return *keys, *(word for name, value in tags.items() for word in ("-metadata", f"{names[name]}={value}"))


def write_dav(path, image_rgb, count, wall_clock):
    """Write a Dahua recorder's file, which wraps each H.264 frame in a header and a trailer."""
    frame = write_video(path.with_suffix(".h264"), [image_rgb]).read_bytes()
    path.with_suffix(".h264").unlink()
    about = bytes([0x80, 0, image_rgb.shape[1] // 8, image_rgb.shape[0] // 8, 0x81, 0, 8, 10])
    length, date = 32 + len(about) + len(frame), 0
    for value, bits in zip(
        (wall_clock.year - 2000, *wall_clock.timetuple()[1:6]), (6, 4, 5, 5, 6, 6), strict=True
    ):
        date = date << bits | value
    headers = (
        struct.pack("<4s4IHBx", b"DHAV", 0xFD, n, length, date, 100 * n, len(about)) for n in range(count)
    )
    path.write_bytes(b"".join(h + about + frame + struct.pack("<4sI", b"dhav", length) for h in headers))
    return path


def noisy(image_rgb, sigma):
    """Add a sensor's noise."""
    noise = np.random.default_rng(0).normal(0, sigma, image_rgb.shape)
    return (image_rgb + noise).clip(0, 255).astype(np.uint8)
