"""Basler's cameras, through pylon."""

from pypylon import pylon

from flawscope_station.cameras.genicam import Triggered
from flawscope_station.errors import CameraError
from flawscope_station.settings import GenICam, Settings

_EMULATED = "0815-"  # how the serial numbers of pylon's emulator begin


class Pylon:
    def __init__(self, settings: GenICam) -> None:
        factory, wanted = pylon.TlFactory.GetInstance(), pylon.DeviceInfo()
        if settings.serial:
            wanted.SetSerialNumber(settings.serial)
        if settings.address:
            wanted.SetIpAddress(str(settings.address))
        if (settings.serial or "").startswith(_EMULATED):  # Other kinds are found by broadcast.
            wanted.SetDeviceClass("BaslerCamEmu")
        if len(found := factory.EnumerateDevices([wanted])) != 1:
            serials = ", ".join(each.GetSerialNumber() for each in found)
            raise CameraError(
                f"pylon finds several cameras. Name one as `serial`: {serials}."
                if found
                else "pylon finds no such camera. Check its cable and power, and `serial` or `address`."
            )
        self._camera = pylon.InstantCamera(factory.CreateDevice(found[0]))
        self._camera.Open()
        self._features = self._camera.GetNodeMap()

    def has(self, feature: str) -> bool:
        return bool(self._features.GetNode(feature).IsReadable())

    def get(self, feature: str) -> str:
        return str(self._features.GetNode(feature).ToString())

    def set(self, feature: str, value: str) -> None:
        self._features.GetNode(feature).FromString(value)

    def start(self) -> None:
        self._camera.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def stop(self) -> None:
        self._camera.StopGrabbing()

    def software_trigger(self) -> None:
        if self._camera.CanWaitForFrameTriggerReady():
            self._camera.WaitForFrameTriggerReady(1000, pylon.TimeoutHandling_ThrowException)
        self._camera.ExecuteSoftwareTrigger()

    def fetch(self, seconds: float) -> tuple[bytes, int, int] | None:
        with self._camera.RetrieveResult(int(1000 * seconds), pylon.TimeoutHandling_Return) as frame:
            if not frame.IsValid():
                return None
            if not frame.GrabSucceeded():
                raise CameraError(f"The frame is incomplete: {frame.ErrorDescription}. Check the cable and bandwidth.")
            return bytes(frame.GetImageBuffer()), frame.Height, frame.Width

    def probe(self) -> None:
        if self._camera.IsCameraDeviceRemoved():
            raise CameraError("The camera was removed. Check its cable and power.")

    def close(self) -> None:
        self._camera.DestroyDevice()


def make(settings: Settings) -> Triggered:
    return Triggered(settings, Pylon)
