"""Describes device 0."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_int, c_size_t, c_void_p

from channel import say

COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(str(error))


def call(function: str, *arguments: object) -> None:
    if result := getattr(driver, function)(*arguments):
        sys.exit(f"{function} gave CUDA error {result}")


def number(function: str, *arguments: object) -> int:
    answer = c_int()
    call(function, byref(answer), *arguments)
    return answer.value


name = ctypes.create_string_buffer(256)
context, free_bytes, total_bytes = c_void_p(), c_size_t(), c_size_t()
call("cuInit", 0)
call("cuDeviceGetName", name, len(name), 0)
call("cuDevicePrimaryCtxRetain", byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuMemGetInfo_v2", byref(free_bytes), byref(total_bytes))
say(
    name=name.value.decode(),
    simulated=hasattr(driver, "simgpu_set_pace"),
    compute_capability=".".join(
        str(number("cuDeviceGetAttribute", attribute, 0))
        for attribute in COMPUTE_CAPABILITY_ATTRIBUTES
    ),
    driver_version=number("cuDriverGetVersion"),
    total_bytes=total_bytes.value,
    free_bytes=free_bytes.value,
)
