"""Keeps a run's disks: ext4 on loop devices, which the engine mounts in the nodes.

This helper has each mounted too, so that a node's exit does not unmount it cleanly. A device and
its file free themselves when the last user goes.
"""

import ctypes
import errno
import fcntl
import os
import signal
import stat
import struct
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from own_device import BLOCK_DEVICES, FREEZE, SHUT_DOWN, THAW, ForeignDeviceError, control, is_own
from refusal import refuse
from resident import Request, serve

Job = dict[str, Any]

# A volume in memory, which the engine mounts disks from. It is empty once this helper has gone, so
# no node can ever get a device that has since become someone else's.
DEVICES = Path("/devices")
# Podman lets no container open a device in a volume.
OWN_DEVICES = Path("/dev")
FILES = Path("/files")
MOUNTS = Path("/disks")
# The file is sparse.
DISK_BYTES = 64 << 30
FORMAT = ["/sbin/mkfs.ext4", "-q", "-b4096", "-m0", "-Jsize=64"]
FORMAT += ["-Elazy_itable_init=1,lazy_journal_init=1,nodiscard"]
LOOP_CONTROL = os.makedev(10, 237)
GET_FREE, SET_FILE, SET_STATUS, FREES_ITSELF = 0x4C82, 0x4C00, 0x4C04, 4
RELEASE_SECONDS = 30

libc = ctypes.CDLL(None, use_errno=True)


def checked(status: int, attempt: str) -> None:
    if status:
        raise OSError(ctypes.get_errno(), f"{attempt}: {os.strerror(ctypes.get_errno())}")


def open_device(path: Path, kind: int, device: int) -> int:
    path.unlink(missing_ok=True)
    os.mknod(path, kind | 0o600, device)
    return os.open(path, os.O_RDWR)


def device_number(text: str) -> int:
    return os.makedev(*map(int, text.split(":")))


class Disk:
    def __init__(self, run: str, name: str, device: int) -> None:
        self.run, self.device = run, device
        self.node, self.folder = OWN_DEVICES / name, MOUNTS / name
        self.has_held_files = False

    def mount(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        options = b"noinit_itable"
        checked(libc.mount(bytes(self.node), bytes(self.folder), b"ext4", 0, options), "mount")

    def sync(self) -> None:
        descriptor = os.open(self.folder, os.O_RDONLY)
        checked(libc.syncfs(descriptor), "syncfs")
        os.close(descriptor)

    def stall(self) -> None:
        self.is_used()
        control(self.folder, self.device, self.run, FREEZE)

    def thaw(self) -> None:
        try:
            control(self.folder, self.device, self.run, THAW)
        except OSError as error:
            # It was not frozen.
            if error.errno != errno.EINVAL:
                raise

    def cut(self) -> None:
        self.is_used()
        control(self.folder, self.device, self.run, SHUT_DOWN)
        self.thaw()

    def restore(self) -> None:
        """Only a filesystem that nobody has mounted forgets its cache, and replays its journal."""
        checked(libc.umount(bytes(self.folder)), "umount")
        deadline = time.monotonic() + RELEASE_SECONDS
        while self.is_mounted_elsewhere():
            if time.monotonic() > deadline:
                raise OSError("another container still has the node's disk mounted")
            time.sleep(0.005)
        self.mount()

    def is_mounted_elsewhere(self) -> bool:
        try:
            os.close(os.open(self.node, os.O_RDONLY | os.O_EXCL))
        except OSError as error:
            if error.errno == errno.EBUSY:
                return True
            raise
        return False

    def is_used(self) -> bool:
        self.has_held_files |= any(files for _, _, files in os.walk(self.folder))
        return self.has_held_files


def attach(file: int, node: Path) -> int:
    """Returns an open loop device for `file`."""
    controller = open_device(OWN_DEVICES / "loop-control", stat.S_IFCHR, LOOP_CONTROL)
    while True:
        number = Path(f"/sys/block/loop{fcntl.ioctl(controller, GET_FREE)}/dev").read_text()
        loop = open_device(node, stat.S_IFBLK, device_number(number))
        try:
            fcntl.ioctl(loop, SET_FILE, file)
        except OSError as error:
            os.close(loop)
            # Someone else took it first.
            if error.errno != errno.EBUSY:
                raise
        else:
            fcntl.ioctl(loop, SET_STATUS, struct.pack("52xI176x", FREES_ITSELF))
            os.close(controller)
            return loop


def make_disk(run: str, name: str) -> Disk:
    path = FILES / f"{run}.disk{name}"
    with path.open("xb+") as file:
        file.truncate(DISK_BYTES)
        subprocess.run([*FORMAT, path], check=True)
        # It stays open for as long as this helper runs.
        loop = attach(file.fileno(), OWN_DEVICES / name)
    disk = Disk(run, name, os.fstat(loop).st_rdev)
    os.mknod(DEVICES / name, stat.S_IFBLK | 0o600, disk.device)
    disk.mount()
    # Servers and engines both treat an empty volume specially.
    (disk.folder / "lost+found").rmdir()
    return disk


def thaw_leftovers(run: str) -> None:
    """A frozen filesystem outlives all its mounts, and its writers cannot be killed."""
    for entry in BLOCK_DEVICES.iterdir():
        if is_own(device := device_number(entry.name), run):
            disk = Disk(run, f"left-{entry.name}", device)
            open_device(disk.node, stat.S_IFBLK, device)
            # One that cannot be mounted is not frozen.
            with suppress(OSError):
                disk.mount()
                disk.thaw()


def keep_disks(job: Job) -> None:
    """If it is started a second time, it only thaws what it left."""
    if MOUNTS.exists():
        return thaw_leftovers(job["run"])
    MOUNTS.mkdir()
    try:
        disks = [make_disk(job["run"], str(number)) for number in range(job["disks"])]
    except OSError as error:
        refuse(f"cannot make a disk on a loop device: {error}")

    def answer(request: Request) -> bool:
        return any([getattr(disks[number], request["do"])() for number in request["disks"]])

    try:
        serve(answer)
    finally:
        for disk in disks:
            # One whose power is cut may not be mounted, and is not frozen.
            with suppress(ForeignDeviceError):
                disk.thaw()
    # The cluster may have been kept.
    signal.pause()
