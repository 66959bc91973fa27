"""Each cube instruction alone, against the layouts and worked examples of the vendor's pages."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ascend3d import simulate
from ascend3d.sim import InOut, KernelError, run_kernel

SOURCE = Path(__file__).with_name("instructions.cpp")
IMAGE_BYTES = 32 * 1024
L1, L0A, L0B, L0C, BT = range(5)
ND2NZ, DN2NZ, ALIGN, FILL, LOAD_A, LOAD_B_TRANSPOSED, LOAD3D, BIAS, MMAD, FIXPIPE = range(10)
DTYPES = (torch.float16, torch.bfloat16, torch.float32)
UNTOUCHED = 7


class Core:
    """The start of each on-chip buffer, and a tensor in global memory."""

    def __init__(self, dtype=torch.float16):
        self.dtype = dtype
        self.images = torch.zeros(5, 2, IMAGE_BYTES, dtype=torch.uint8)
        self.memory = torch.randn(16384, generator=torch.Generator().manual_seed(0)).to(dtype)
        for space in range(5):
            self[space].fill_(UNTOUCHED)

    def __getitem__(self, space):
        return self.images[space, 0].view(torch.float32 if space >= L0C else self.dtype)

    def put(self, space, values):
        self[space][: values.numel()] = values.flatten()

    def poisoned(self, space):
        return self.images[space, 1].view(-1, self[space].element_size()).any(1)

    def run(self, *parameters, soc="ascend950"):
        arguments = [InOut(self.images), InOut(self.memory), torch.tensor(parameters)]
        with simulate(soc):
            self.images, self.memory = run_kernel(
                SOURCE, "probe", [*arguments, DTYPES.index(self.dtype)], blocks=1
            )


def to_nz(matrix, c0=16):
    """[columns / C0][rows][C0], both sides padded to whole fractals with NaN."""
    rows, columns = matrix.shape
    padded = F.pad(matrix, (0, -columns % c0, 0, -rows % 16), value=torch.nan)
    return padded.view(len(padded), -1, c0).transpose(0, 1).contiguous()


def from_nz(flat, rows, columns):
    padded_rows, groups = rows + -rows % 16, -(-columns // 16)
    fractals = flat[: groups * padded_rows * 16].view(groups, padded_rows, 16)
    return fractals.transpose(0, 1).reshape(padded_rows, -1)[:rows, :columns]


def integers(*shape, dtype=torch.float16):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-8, 9, shape, generator=generator).to(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("instruction", [ND2NZ, DN2NZ])
@pytest.mark.parametrize(
    ("matrices", "n", "d", "source_matrix", "c0_stride", "n_stride", "matrix_stride"),
    [
        (1, 16, 23, 0, 16, 1, 0),  # the DN2NZ page's first example
        (2, 8, 23, 400, 37, 2, 20),  # its second
        (1, 50, 40, 0, 64, 1, 0),
        (5, 9, 20, 1500, 144, 16, 1),  # filters, interleaved
    ],
)
def test_copies_to_nz(
    instruction, dtype, matrices, n, d, source_matrix, c0_stride, n_stride, matrix_stride
):
    core, size = Core(dtype), dtype.itemsize
    c0, pitch = 32 // size, max(n, 16) if instruction == DN2NZ else d + 1
    expected = core[L1].clone()
    for matrix in range(matrices):
        strides = (1, pitch) if instruction == DN2NZ else (pitch, 1)
        values = F.pad(
            core.memory.as_strided((n, d), strides, matrix * source_matrix), (0, -d % c0)
        )
        blocks = values.reshape(n, -1, c0)
        strides = (n_stride * c0, c0_stride * c0, 1)
        expected.as_strided(blocks.shape, strides, matrix * matrix_stride * c0).copy_(blocks)
    layout = (matrices, n_stride, c0_stride, matrix_stride)
    core.run(instruction, *layout, pitch * size, n, d, source_matrix * size)
    assert torch.equal(core[L1], expected)
    assert not core.poisoned(L1).any()


def test_aligned_copy_counts_bytes_and_pads_with_meaningless_values():
    core = Core()
    core.run(ALIGN, 3, 20, 100, 64)
    for run in range(3):
        assert torch.equal(core[L1][run * 32 :][:10], core.memory[run * 50 :][:10])
        assert (
            core.poisoned(L1)[run * 32 :][:32].tolist() == [False] * 10 + [True] * 6 + [False] * 16
        )


def test_fill_repeats_a_pattern_with_gaps():
    core = Core(torch.float32)
    core.run(FILL, 0x3F800000, 2, 3, 1)  # the page's float 1
    assert core[L1][:72].tolist() == ([1.0] * 24 + [UNTOUCHED] * 8) * 2 + [UNTOUCHED] * 8


def test_2d_load_takes_the_pages_example():
    core, matrix = Core(), integers(80, 80)
    core.put(L1, to_nz(matrix))
    core.run(LOAD_A, 2, 2, 2, 3, 5, 3)
    loaded = from_nz(core[L0A], 48, 48)
    assert torch.equal(loaded[:32], matrix[32:64, 32:80])
    assert (loaded[32:] == UNTOUCHED).all()


def test_transposing_load_turns_a_k_by_n_matrix_into_zn():
    core, matrix = Core(), integers(48, 32)
    core.put(L1, to_nz(matrix))
    core.run(LOAD_B_TRANSPOSED, 0, 0, 3, 2, 3, 2)
    assert torch.equal(from_nz(core[L0B], 32, 48), matrix.T)


@settings(max_examples=40, deadline=None)
@given(st.data())
def test_load3d_is_unfold(data):
    def draw(low, high, count=2):
        return [data.draw(st.integers(low, high)) for _ in range(count)]

    (height, width), taps, stride, dilation = draw(1, 12), draw(1, 3), draw(1, 3), draw(1, 3)
    pads, planes = draw(0, 4, 4), data.draw(st.integers(1, 2))
    image = integers(planes * 16, height, width)
    padded = F.pad(image.float(), pads, value=1.0)
    assume(all(padded.shape[1 + i] > (taps[i] - 1) * dilation[i] for i in range(2)))
    unfolded = F.unfold(padded[None], taps, dilation=dilation, stride=stride)[0]
    # Columns run over (C1, kh, kw, C0).
    matrix = unfolded.view(planes, 16, -1, unfolded.shape[1]).permute(3, 0, 2, 1).flatten(1).half()
    first = data.draw(st.integers(0, len(matrix) - 1))
    k_start = 16 * data.draw(st.integers(0, matrix.shape[1] // 16 - 1))
    expected = matrix[first : first + 32, k_start:]
    m, k = expected.shape

    core = Core()
    core.put(L1, image.view(planes, 16, -1).transpose(1, 2))
    window = (*stride[::-1], *taps[::-1], *dilation[::-1], planes * 16)
    core.run(LOAD3D, height, width, *pads, 3, 0x3C00, k, m, k_start, first, *window)
    assert torch.equal(from_nz(core[L0A], 48, k)[:m], expected)
    spoilt = from_nz(core.poisoned(L0A), 48, k).all(1)
    assert spoilt.nonzero().flatten().tolist() == list(range(m, m + -m % 16))


@pytest.mark.parametrize("dtype", DTYPES)
def test_bias_is_widened_to_float32(dtype):
    core, bias = Core(dtype), integers(64, dtype=dtype) / 4
    core.put(L1, bias)
    core.run(BIAS, 64, 64 * dtype.itemsize // 32)
    assert core[BT][:96].tolist() == [UNTOUCHED] * 16 + bias.tolist() + [UNTOUCHED] * 16


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("start", ["zero", "sums", "bias"])
@pytest.mark.parametrize(("m", "k", "n"), [(30, 70, 40), (64, 48, 32)])  # the first is the page's
def test_mmad(dtype, start, m, k, n):
    core, c0 = Core(dtype), 32 // dtype.itemsize
    a, b = integers(m, k, dtype=dtype), integers(n, k, dtype=dtype)
    sums, bias = integers(m, n).float(), integers(n).float()
    core.put(L0A, to_nz(a, c0))
    core.put(L0B, to_nz(b, c0))
    core.put(L0C, to_nz(sums))
    core[BT][16 : 16 + n] = bias
    core.run(
        MMAD, 64 << 32 if start == "bias" else 0, m, k, n, True, start == "bias", start == "zero"
    )
    expected = a.float() @ b.float().T + {"zero": 0, "sums": sums, "bias": bias}[start]
    assert torch.equal(from_nz(core[L0C], m, n), expected)
    assert not from_nz(core.poisoned(L0C), m, n).any()


def test_gemv_reads_a_plain_row():
    core, a, b = Core(), integers(1, 48), integers(16, 48)
    core.put(L0A, a)
    core.put(L0B, to_nz(b))
    core.run(MMAD, 0, 1, 48, 16, False, False, True)
    assert torch.equal(from_nz(core[L0C], 1, 16), a.float() @ b.float().T)


def test_an_unwritten_operand_spoils_only_its_row_or_column():
    core = Core()
    core.images[L0A, 1, (32 + 3) * 32] = 1  # row 3, in the second step along k
    core.images[L0B, 1, 20 * 32] = 1  # column 20
    core.run(MMAD, 0, 32, 32, 32, True, False, True)
    expected = torch.zeros(32, 32, dtype=torch.bool)
    expected[3], expected[:, 20] = True, True
    assert torch.equal(from_nz(core.poisoned(L0C), 32, 32), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", ["nz", "nd", "dn"])
@pytest.mark.parametrize("relu", [False, True])
def test_fixpipe_takes_the_pages_example(dtype, layout, relu):
    """Two matrices of 48 x 32, with a source stride of 80 and 240 rows between them."""
    core = Core(dtype)
    core[L0C].copy_(torch.randn(8192, generator=torch.Generator().manual_seed(1)))
    expected, matrices = core.memory.clone(), 1 if layout == "nz" else 2
    for matrix in range(matrices):
        sums = from_nz(core[L0C][matrix * 240 * 16 :], 80, 32)[:48]
        strides = {"nz": (16, 800, 1), "nd": (80, 16, 1), "dn": (1, 16 * 80, 80)}[layout]
        target = expected.as_strided((48, 2, 16), strides, matrix * 3840)
        target.copy_((sums.relu() if relu else sums).reshape(48, 2, 16))
    cast, stride = (DTYPES.index(dtype) + 1) % 3, 800 if layout == "nz" else 80
    form = (layout == "nd", layout == "dn")
    core.run(FIXPIPE, matrices, 240, 3840, 32, 48, stride, 80, 0, cast, relu, *form)
    assert torch.equal(core.memory, expected)


WINDOW = (1, 1, 3, 3, 1, 1, 16)


@pytest.mark.parametrize(
    ("parameters", "rule", "message"),
    [
        ((DN2NZ, 1, 1, 16, 0, 32, 16385, 1, 0), "unsupported", "16384"),
        ((DN2NZ, 1, 1, 16, 0, 4096, 16, 16, 0), "bounds", "dn2nz"),
        ((LOAD_A, 0, 0, 16, 9, 16, 16), "bounds", "L0A"),
        ((LOAD3D, 8, 8, 0, 0, 0, 0, 3, 0, 144, 10, 0, 0, *WINDOW), "alignment", "last fractal"),
        ((LOAD3D, 8, 8, 0, 0, 0, 0, 4, 0, 144, 64, 0, 0, *WINDOW), "bounds", "unfolded map"),
        ((LOAD3D, 8, 8, 0, 0, 0, 0, 1, 0, 160, 16, 0, 0, *WINDOW), "bounds", "unfolded map"),
        ((LOAD3D, 8, 8, 0, 0, 0, 0, 0, 0, 144, 16, 0, 0, *WINDOW), "unsupported", "stride"),
        ((BIAS, 0, 1), "alignment", "64 B"),
        ((MMAD, 512, 16, 16, 16, True, False, True), "alignment", "1024"),
        ((MMAD, 0, 4096, 16, 16, True, False, True), "unsupported", "4095"),
        ((FIXPIPE, 1, 0, 0, 16, 16, 16, 16, 0, 0, 0, True, False), "unsupported", "quant_pre"),
        ((FIXPIPE, 1, 0, 0, 16, 16, 16, 16, 3, 1, 0, True, False), "synchronisation", "unit flag"),
        ((FIXPIPE, 1, 0, 0, 16, 16, 16, 16, 0, 3, 0, True, False), "unimplemented", "quantisation"),
    ],
)
def test_what_the_pages_forbid_is_refused(parameters, rule, message):
    with pytest.raises(KernelError, match=message) as caught:
        Core().run(*parameters)
    assert caught.value.rule == rule
    assert Path(caught.value.file) == SOURCE


def test_other_chips_lack_these_calls():
    with pytest.raises(KernelError) as caught:
        Core().run(DN2NZ, 1, 1, 16, 0, 32, 16, 16, 0, soc="ascend910b")
    assert caught.value.rule == "unsupported"
