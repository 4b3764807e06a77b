"""Compiles a kernel, launches it on NumPy arrays and checks the result."""

import numpy as np

import wavelift

SOURCE = """
kernel %add(sum: ptr.global, a: ptr.global, b: f32) {
    i = workitem_id.x
    x = load.f32 a[i]
    total = fadd x, b
    store total, sum[i]
    return
}
"""

device = wavelift.Device("sim")
code = wavelift.compile(SOURCE, device.target)
add = device.load(code).kernel("add")

a, total = np.arange(3, dtype=np.float32), np.empty(3, np.float32)
add(total, a, np.float32(10), grid=1, block=3)
assert total.tolist() == [10, 11, 12]
print(total, "with", code.kernels[0].vgprs, "VGPRs")
