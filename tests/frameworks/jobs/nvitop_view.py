"""Says what nvitop's Python API sees, after taking the given MiB of device 0."""

import ctypes
import json
import os
import sys

import nvitop


def allocate(mib):
    runtime = ctypes.CDLL("libcudart.so.13")
    block = ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(mib << 20)) == 0


def describe(device):
    snapshot = device.as_snapshot()
    processes = nvitop.GpuProcess.take_snapshots(device.processes().values())
    return {
        **{key: snapshot[key] for key in device.SNAPSHOT_KEYS},
        "index_by_uuid": nvitop.Device(uuid=device.uuid()).index,
        "index_by_bus_id": nvitop.Device(bus_id=device.bus_id()).index,
        "serial": device.serial(),
        "bar1_memory_total": device.bar1_memory_total(),
        "nvlink_link_count": device.nvlink_link_count(),
        "max_mig_device_count": device.max_mig_device_count(),
        "processes": {each.pid: [each.type, each.gpu_memory] for each in processes},
    }


if sys.argv[1:]:
    allocate(int(sys.argv[1]))
view = {
    "pid": os.getpid(),
    "cuda_version": nvitop.Device.cuda_driver_version(),
    "cards": [describe(device) for device in nvitop.Device.all()],
    "visible": [device.physical_index for device in nvitop.Device.cuda.all()],
    "missing_calls": list(nvitop.libnvml.UNKNOWN_FUNCTIONS),
}
print(json.dumps(view))
