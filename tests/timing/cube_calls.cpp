// Small kernels that reach the tensor-level cube calls which the calibration's matmul does not.
#include "kernel_operator.h"

using namespace AscendC;

template <class T>
__aicore__ inline GlobalTensor<T> global(GM_ADDR address) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
    return tensor;
}

// relu(conv(x, weight) + bias): x is (6, 8, 16), weight (32, 3, 2, 16) and y (8, 4, 32), all
// channels last. The stride is 2 across, and ones pad 1 on the left, 1 above and 3 below.
extern "C" __global__ __cube__ void convolve(GM_ADDR x, GM_ADDR weight, GM_ADDR bias, GM_ADDR y) {
    constexpr uint16_t kPixels = 32, kDepth = 96, kOutputs = 32;
    const LocalTensor<half> x_l1(TPosition::A1, 0, 48 * 16), w_l1(TPosition::B1, 4096, kDepth * kOutputs);
    const LocalTensor<float> bias_l1(TPosition::C1, 16384, kOutputs), table(TPosition::C2, 0, kOutputs);
    const LocalTensor<half> l0a(TPosition::A2, 0, kPixels * kDepth), l0b(TPosition::B2, 0, kDepth * kOutputs);
    const LocalTensor<float> sums(TPosition::CO1, 0, kPixels * kOutputs);

    DataCopy(x_l1, global<half>(x), Nd2NzParams(6, 8, 16, 8 * 16, 16, 48, 1, 8 * 16));
    DataCopy(w_l1, global<half>(weight), Nd2NzParams(1, kOutputs, kDepth, 0, kDepth, kOutputs, 1, 0));
    DataCopy(bias_l1, global<float>(bias), kOutputs);
    PipeBarrier<PIPE_ALL>();
    const uint8_t pads[4] = {1, 0, 1, 3};
    LoadData(l0a, x_l1,
             LoadData3DParamsV2<half>(pads, 6, 8, 16, kDepth, kPixels, 0, 0, 2, 1, 2, 3, 1, 1, false, false, 1));
    LoadData(l0b, w_l1, LoadData2DParams(0, 4, 1, 0, 0, false, 0));
    LoadData(l0b[4 * 256], w_l1, LoadData2DParams(4, 8, 1, 0, 0, false, 0));
    DataCopy(table, bias_l1, DataCopyParams(1, kOutputs * 4 / (__NPU_ARCH__ == 3510 ? 32 : 64), 0, 0));
    PipeBarrier<PIPE_ALL>();
    Mmad(sums, l0a, l0b, table, MmadParams(kPixels, kOutputs, kDepth, 0, false, false));
    PipeBarrier<PIPE_ALL>();
    FixpipeParamsV220 halves(kOutputs, kPixels / 2, kPixels, kOutputs, true);
    halves.ndNum = 2;
    halves.srcNdStride = __NPU_ARCH__ == 3510 ? 16 : 1;
    halves.dstNdStride = kPixels / 2 * kOutputs;
    Fixpipe(global<float>(y), sums, halves);
}

// c = (a b)^T and fractals = a b in NZ, from a given as (k, m) and b as (k, n).
extern "C" __global__ __cube__ void transposed(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR fractals) {
    constexpr uint16_t kM = 32, kK = 48, kN = 64;
    const LocalTensor<half> a_l1(TPosition::A1, 0, kM * kK), b_l1(TPosition::B1, 8192, kK * kN);
    const LocalTensor<half> l0a(TPosition::A2, 0, kM * kK), l0b(TPosition::B2, 0, kK * kN);
    const LocalTensor<float> sums(TPosition::CO1, 0, kM * kN);

    DataCopy(a_l1, global<half>(a), Dn2NzParams(1, kM, kK, 0, kM, kM, 1, 0));
    Fill(b_l1, InitConstValueParams<half>(1, kK * kN / 16, 0, 2));
    PipeBarrier<PIPE_ALL>();
    DataCopy(b_l1, global<half>(b), Nd2NzParams(1, kK, kN - 16, 0, kN - 16, kK, 1, 0));
    PipeBarrier<PIPE_ALL>();
    LoadData(l0a, a_l1, LoadData2DParamsV2(0, 0, kM / 16, kK / 16, kM / 16, kM / 16, false, 0));
    LoadData(l0b, b_l1, LoadData2DParamsV2(0, 0, kK / 16, kN / 16, kK / 16, kN / 16, true, 0));
    PipeBarrier<PIPE_ALL>();
    Mmad(sums, l0a, l0b, MmadParams(kM, kN, kK, 0, false, true));
    PipeBarrier<PIPE_ALL>();
    FixpipeParamsArch3510<CO2Layout::COLUMN_MAJOR> columns(kN, kM, kM, kM);
    columns.params = {1, 0, 0, 1};
    Fixpipe<float, float, CFG_COLUMN_MAJOR>(global<float>(c), sums, columns);
    FixpipeParamsV220 nz(kN, kM, kM, kM * 16);
    nz.quantPre = QuantMode_t::F322F16;
    Fixpipe<half, float, CFG_NZ>(global<half>(fractals), sums, nz);
}

extern "C" __global__ __cube__ void forgets_to_cast(GM_ADDR c) {
    Fixpipe(global<half>(c), LocalTensor<float>(TPosition::CO1, 0, 256), FixpipeParamsV220(16, 16, 16, 16));
}
