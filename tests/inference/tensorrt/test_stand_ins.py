"""The stand-ins are worth something only if they reject misuse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from leafscout.inference.tensorrt.compiler import compile_graph
from leafscout.inference.tensorrt.device import Buffer, Gpu
from leafscout.inference.tensorrt.graphs import stills_blueprints
from testkit.gpu import stand_in_gpu
from testkit.gpu.cuda import Misuse
from testkit.gpu.tiny import tiny_model


@pytest.fixture
def device(gpu):
    device = Gpu()
    with device.active():
        yield device
        device.release()
    gpu.cuda.misuses.clear()
    gpu.cuda.memory.clear()


def test_another_threads_context_is_no_context(device):
    with ThreadPoolExecutor(1) as pool, pytest.raises(Misuse, match="without the context"):
        pool.submit(device.cuda.mem_alloc, 16).result()


def test_a_missing_synchronise(device):
    buffer = Buffer(device, (4,), np.float32)
    buffer.upload(np.ones(4), device.stream)
    buffer.download((4,))
    with pytest.raises(Misuse, match="read before synchronising"):
        buffer.read((4,))
    with pytest.raises(Misuse, match="with work queued"):
        buffer.free()
    device.stream.synchronize()
    assert buffer.read((4,)).tolist() == [1, 1, 1, 1]


def test_pageable_memory_and_pinned_memory_in_flight(device):
    memory, pinned = device.cuda.mem_alloc(16), device.cuda.pagelocked_empty(4, np.float32)
    with pytest.raises(Misuse, match="pageable"):
        device.cuda.memcpy_htod_async(memory, np.ones(4, np.float32), device.stream)
    device.cuda.memcpy_htod_async(memory, pinned, device.stream)
    with pytest.raises(Misuse, match="changed before synchronising"):
        pinned[:2][...] = 0


def test_an_unset_address_and_the_default_stream(device):
    plan = compile_graph(device.trt, stills_blueprints(tiny_model(), "fp32")[1], "fp32", b"", 1 << 30).plan
    engine = device.runtime.deserialize_cuda_engine(plan)
    context = engine.create_execution_context()
    with pytest.raises(Misuse, match="unset"):
        context.execute_async_v3(device.stream.handle)
    with pytest.raises(Misuse, match="default stream"):
        context.execute_async_v3(0)
    del context, engine
    assert len(device.cuda.misuses) == 2


@pytest.mark.parametrize(
    ("version", "lacking"),
    [
        ("8.6.2", lambda trt: trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED),
        ("11.4.1", lambda trt: trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH),
        ("11.4.1", lambda trt: trt.BuilderFlag.FP16),
        ("11.4.1", lambda trt: trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS),
    ],
)
def test_a_generation_lacks_what_the_real_one_lacks(version, lacking):
    with stand_in_gpu(version) as gpu, pytest.raises(AttributeError):
        lacking(gpu.trt)
