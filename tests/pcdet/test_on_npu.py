"""`install()` under the real torch_npu, over the stand-in for CANN. No NPU is involved."""

from importlib import import_module

import torch

from ascend3d.pcdet import install
from tests.framework.stand_in import cann
from tests.framework.wheel import own_process


def call_as_openpcdet_does():
    install()
    module = import_module("pcdet.ops.iou3d_nms.iou3d_nms_cuda")
    boxes = torch.tensor([[0.0, 0, 0, 4, 2, 2, 0], [1, 0, 0, 4, 2, 2, 0]]).cuda()
    overlaps, keep = torch.cuda.FloatTensor(torch.Size((2, 2))), torch.LongTensor(2)
    module.boxes_overlap_bev_gpu(boxes, boxes, overlaps)
    kept = keep[: module.nms_gpu(boxes, keep, 0.5)].cuda()
    return [(tensor.device.type, tensor.cpu().tolist()) for tensor in (overlaps, kept)]


def test_cuda_calls_reach_the_npu():
    call = own_process(cann.start, "Ascend910B4")
    assert call(call_as_openpcdet_does) == [("npu", [[8, 6], [6, 8]]), ("npu", [0])]
