"""Any GigE Vision or USB3 Vision camera, through Aravis."""

import socket
from typing import Any

import gi

from flawscope_station.cameras.genicam import Triggered
from flawscope_station.errors import CameraError, StationError
from flawscope_station.settings import GenICam, Settings

try:
    gi.require_version("Aravis", "0.8")
except ValueError:
    raise StationError("Aravis 0.8 is not installed. On Debian, run `apt install gir1.2-aravis-0.8`.") from None

from gi.repository import Aravis, Gio

_BUFFERS, _CONTROL_PORT = 8, 3956


def _by_address(address: str) -> Any:
    """With no discovery, so it also reaches another subnet."""
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((address, _CONTROL_PORT))  # This sends nothing.
        ends = (Gio.InetAddress.new_from_string(each) for each in (route.getsockname()[0], address))
    return Aravis.Camera.new_with_device(Aravis.GvDevice.new(*ends))


def _discovered(serial: str | None) -> Any:
    Aravis.update_device_list()
    serials = {Aravis.get_device_id(i): Aravis.get_device_serial_nbr(i) for i in range(Aravis.get_n_devices())}
    if len(found := [name for name in serials if serial in (None, serials[name])]) != 1:
        there = ", ".join(serials.values()) or "none"
        raise CameraError(f"Aravis finds no single such camera. Check its cable, and `serial`. It finds: {there}.")
    return Aravis.Camera.new(found[0])


class Device:
    def __init__(self, settings: GenICam) -> None:
        self._camera = _by_address(str(settings.address)) if settings.address else _discovered(settings.serial)
        self._device, self._stream = self._camera.get_device(), None

    def has(self, feature: str) -> bool:
        return bool(self._device.is_feature_available(feature))

    def get(self, feature: str) -> str:
        return str(self._device.get_feature(feature).get_value_as_string())

    def set(self, feature: str, value: str) -> None:
        self._device.get_feature(feature).set_value_from_string(value)

    def start(self) -> None:
        self._stream = stream = self._camera.create_stream(None, None)
        for _ in range(_BUFFERS):
            stream.push_buffer(Aravis.Buffer.new_allocate(self._camera.get_payload()))
        self._camera.start_acquisition()

    def stop(self) -> None:
        self._stream = None
        self._camera.stop_acquisition()

    def software_trigger(self) -> None:
        self._camera.software_trigger()

    def fetch(self, seconds: float) -> tuple[bytes, int, int] | None:
        assert self._stream
        if (frame := self._stream.timeout_pop_buffer(int(1e6 * seconds))) is None:
            return None
        try:
            if (status := frame.get_status()) != Aravis.BufferStatus.SUCCESS:
                raise CameraError(f"The frame is incomplete: {status.value_nick}. Check the cable and bandwidth.")
            return frame.get_image_data(), frame.get_image_height(), frame.get_image_width()
        finally:
            self._stream.push_buffer(frame)

    def probe(self) -> None:
        """A camera whose power was cut for a moment answers again, but has forgotten its settings."""
        if self.get("TriggerMode") != "On":
            raise CameraError("The camera has restarted. Check its cable and power.")

    def close(self) -> None:
        camera, self._stream, self._device, self._camera = self._camera, None, None, None
        camera.stop_acquisition()


def make(settings: Settings) -> Triggered:
    return Triggered(settings, Device)
