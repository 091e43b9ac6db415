"""The only place that freezes, thaws or shuts down a filesystem.

On a wrong descriptor, any of those would stop the host's own. So each is checked first.
"""

import fcntl
import os
import struct
from pathlib import Path

FREEZE, THAW, SHUT_DOWN = 0xC0045877, 0xC0045878, 0x8004587D
WITHOUT_FLUSHING = 2
LOOP_MAJOR = 7
BLOCK_DEVICES = Path("/sys/dev/block")


class ForeignDeviceError(Exception):
    pass


def is_own(device: int, run: str) -> bool:
    """Whether the kernel says that it is a loop device on one of this run's files."""
    try:
        number = f"{os.major(device)}:{os.minor(device)}"
        backing = (BLOCK_DEVICES / number / "loop/backing_file").read_text()
    except OSError:
        return False
    return os.major(device) == LOOP_MAJOR and Path(backing).name.startswith(f"{run}.disk")


def control(folder: Path, device: int, run: str, request: int) -> None:
    """Acts on the filesystem of `folder`, if that is `device` and `device` is the run's."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.fstat(descriptor).st_dev != device or not is_own(device, run):
            raise ForeignDeviceError(f"{folder} is not on a disk of {run}")
        fcntl.ioctl(descriptor, request, struct.pack("I", WITHOUT_FLUSHING))
    finally:
        os.close(descriptor)
