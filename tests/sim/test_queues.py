"""TPipe and TQue: what they order, and how they are misused."""

import pytest
import torch

from ascend3d.sim import InOut, KernelError
from tests.sim.kernels import Snippets

SETUP = """
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer((__gm__ float*)x_address);
    y.SetGlobalBuffer((__gm__ float*)y_address);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, 2, 250);
    pipe.InitBuffer(out, 2, 256);
"""

SOUND = {
    "double_buffered": """
        for (int tile = 0; tile < 512; tile += 64) {
            LocalTensor<float> a = in.AllocTensor<float>();
            DataCopy(a, x[tile], 64);
            in.EnQue(a);
            a = in.DeQue<float>();
            LocalTensor<float> b = out.AllocTensor<float>();
            Adds(b, a, 0.0f, 64);
            out.EnQue(b);
            in.FreeTensor(a);
            b = out.DeQue<float>();
            DataCopy(y[tile], b, 64);
            out.FreeTensor(b);
        }
    """,
    "two_pools_take_turns": """
        TBufPool<TPosition::VECCALC> first, second;
        pipe.InitBufPool(first, 190 * 1024);
        pipe.InitBufPool(second, 190 * 1024, first);
        for (int tile = 0; tile < 512; tile += 256) {
            TBufPool<TPosition::VECCALC>& pool = tile ? second : first;
            TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
            pool.InitBuffer(through, 1, 190 * 1024);
            LocalTensor<float> a = through.AllocTensor<float>();
            DataCopy(a, x[tile], 256);
            through.EnQue(a);
            DataCopy(y[tile], through.DeQue<float>(), 256);
            through.FreeTensor(a);
            pool.Reset();
        }
    """,
    "bound_from_load_to_store": """
        pipe.Reset();
        TQueBind<TPosition::VECIN, TPosition::VECOUT, 2> through;
        pipe.InitBuffer(through, 2, 96 * 1024);  // all of UB, which Reset has freed
        for (int tile = 0; tile <= 512; tile += 64) {
            if (tile < 512) {
                LocalTensor<float> a = through.AllocTensor<float>();
                DataCopy(a, x[tile], 64);
                through.EnQue(a);
            }
            if (!through.VacantInQue() || tile == 512) {
                LocalTensor<float> a = through.DeQue<float>();
                DataCopy(y[tile - 64], a, 64);
                through.FreeTensor(a);
            }
        }
    """,
}

FAULTS = {
    "no_deque": (
        "synchronisation",
        """
        LocalTensor<float> a = in.AllocTensor<float>();
        DataCopy(a, x, 64); in.EnQue(a);
        Abs(a, a, 64); // <-
        """,
    ),
    "use_after_free": (
        "synchronisation",
        """
        for (int tile = 0; tile < 3; ++tile) {
            LocalTensor<float> a = in.AllocTensor<float>();
            DataCopy(a, x, 64); // <-
            in.EnQue(a); in.DeQue<float>(); in.FreeTensor(a);
            Abs(a, a, 64);
        }
        """,
    ),
    "no_free": ("synchronisation", "for (int i = 0; i < 3; ++i) in.AllocTensor<float>(); // <-"),
    "empty": ("synchronisation", "in.DeQue<float>(); // <-"),
    "wrong_queue": ("synchronisation", "out.EnQue(in.AllocTensor<float>()); // <-"),
    "too_deep": (
        "capacity",
        "in.EnQue(in.AllocTensor<float>());\nin.EnQue(in.AllocTensor<float>()); // <-",
    ),
    "no_buffers": ("capacity", "TQue<TPosition::VECIN, 1> bare; bare.AllocTensor<float>(); // <-"),
    "over_pool": (
        "capacity",
        """
        TBufPool<TPosition::VECCALC> pool; TBuf<> buffer;
        pipe.InitBufPool(pool, 64);
        pool.InitBuffer(buffer, 65); // <-
        """,
    ),
    "left_in_queue": ("synchronisation", "in.EnQue(in.AllocTensor<float>()); // <-"),
    "out_of_event_ids": (
        "capacity",
        """
        TQue<TPosition::VECIN, 1> many; pipe.InitBuffer(many, 9, 32);
        for (int i = 0; i < 9; ++i) many.FreeTensor(many.AllocTensor<float>()); // <-
        """,
    ),
    "own_flag_takes_the_queues_id": (
        "synchronisation",
        """
        in.FreeTensor(in.AllocTensor<float>());
        TEventID id = GetTPipePtr()->FetchEventID(HardEvent::V_MTE2);
        SetFlag<HardEvent::V_MTE2>(id); WaitFlag<HardEvent::V_MTE2>(id);
        SetFlag<HardEvent::V_MTE2>(EVENT_ID0); // <-
        """,
    ),
}

KERNEL = Snippets(
    "GM_ADDR x_address, GM_ADDR y_address",
    SETUP,
    SOUND | {name: body for name, (_, body) in FAULTS.items()},
)
X = torch.arange(512.0)


@pytest.mark.parametrize("chip", ["ascend910b", "ascend910"])
@pytest.mark.parametrize("name", SOUND)
def test_queues_need_no_other_synchronisation(name, chip):
    (y,) = KERNEL.run(name, [X, InOut(torch.zeros(512))], soc=chip, auto_sync=False)
    assert torch.equal(y, X)


@pytest.mark.parametrize("name", FAULTS)
def test_misuse_is_caught_at_its_line(name):
    with pytest.raises(KernelError) as caught:
        KERNEL.run(name, [X, InOut(torch.zeros(512))])
    assert (caught.value.rule, caught.value.line) == (FAULTS[name][0], KERNEL.line(name))
