"""A small DSL matmul, right or with one planted fault."""

import cannbotdsl as cb

F16, MEM = cb.dtypes.float16, cb.MemLoc
M, N, K = 48, 32, 64


def build(fault):
    slots = 400 if fault == "too large" else 1

    @cb.kernel
    def matmul(a: cb.Tensor, b: cb.Tensor, c: cb.Tensor):
        staged_a = cb.Channel(MEM.L1, (M * slots, K), F16, depth=1, data_format="nz").produce()
        staged_b = cb.Channel(MEM.L1, (N, K), F16, depth=1, data_format="nz").produce()
        left = cb.Channel(MEM.L0A, (M, K), F16, depth=1, data_format="nz").produce()
        right = cb.Channel(MEM.L0B, (N, K), F16, depth=1, data_format="nz").produce()
        sums = cb.Channel(MEM.L0C, (M, N), cb.dtypes.float32, depth=1, data_format="nz").produce()
        to_nz = cb.make_copy_engine(format_transform="nd2nz")
        row = cb.get_block_idx() * M
        read = row + 8 if fault == "reads beyond" else row
        written = row // 2 if fault == "cores overlap" else row
        rows = cb.reinterpret(staged_a, shape=(M, K))
        cb.mem_copy(rows, a[read : read + M, None], engine=to_nz)  # reads beyond
        cb.mem_copy(staged_b, b, engine=to_nz)
        cb.mem_copy(left, rows)
        cb.mem_copy(right, staged_b)
        cb.matmul(sums, left, right)
        cb.mem_copy(c[written : written + M, None], sums)  # cores overlap

    @cb.host
    def launch(a: cb.Tensor, b: cb.Tensor, c: cb.Tensor):
        matmul[2](a, b, c)

    return launch
