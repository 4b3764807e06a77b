"""tinygrad chooses its device once, so each test starts a process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TRAIN = Path(__file__).parents[1] / "examples/train_with_tinygrad.py"


def run(device, *arguments, **settings):
    environment = os.environ | {"DEV": device, "PARALLEL": "0", "CACHELEVEL": "0"} | settings
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def output(*arguments, **settings):
    done = run(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def on_cpu():
    return json.loads(output("CPU", TRAIN))


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201", "gfx942"])
def test_training_matches_the_cpu(target, on_cpu):
    found = json.loads(output(f"SIM+AMD::{target}", TRAIN))
    assert found["losses"][-1] < found["losses"][0]
    for name in ("losses", "weights"):
        np.testing.assert_allclose(found[name], on_cpu[name], rtol=1e-4, atol=1e-5)


def test_llvm_is_not_needed_even_by_worker_processes(tmp_path):
    script = """
import wavelift.tinygrad
from tinygrad import Tensor, Variable
x = Tensor([1.0, 2.0, 3.0, 4.0])
y = (x * 2).contiguous()
print(y[: Variable("n", 1, 4).bind(3)].sum().item())
"""
    (broken := tmp_path / "libLLVM.so").write_text("not a library")
    printed = output("SIM+AMD", "-c", script, PARALLEL="1", LLVM_PATH=str(broken))
    assert printed == "12.0\n"


def test_the_manual_s_examples_run():
    manual = (Path(__file__).parents[3] / "docs/embedding.md").read_text()
    examples = [block.split("```")[0] for block in manual.split("```python\n")[1:]]
    assert len(examples) == 2
    for example in examples:
        output("SIM+AMD", "-c", example)


def test_a_late_import_is_refused():
    script = "from tinygrad import Device; Device._opened_devices.add('AMD')\n"
    assert "before tinygrad" in run("CPU", "-c", script + "import wavelift.tinygrad").stderr
