"""The checker against plain definitions of a hazard and a race, on random programs."""

import itertools
from collections import defaultdict

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend3d.sim import InOut, KernelError
from tests.sim.kernels import run_source

S, V, MTE2, MTE3 = PIPES = (0, 1, 4, 5)
ALL = 6
KINDS = ["load", "compute", "store", "get", "put", "set", "wait", "barrier"]

INTERPRETER = """
#include "kernel_operator.h"
using namespace AscendC;
__global__ void interpret(__gm__ int* program, int steps, __gm__ float* x, __gm__ float* y) {
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer(x);
    out.SetGlobalBuffer(y);
    LocalTensor<float> ub(TPosition::VECCALC, 0, 64);
    Duplicate(ub, 1.0f, 64);
    PipeBarrier<PIPE_ALL>();
    for (int step = 0; step < steps; ++step) {
        const int kind = program[3 * step], a = program[3 * step + 1], b = program[3 * step + 2];
        if (kind == 0) DataCopy(ub[8 * a], in, 8);
        if (kind == 1) Abs(ub[8 * a], ub[8 * b], 8);
        if (kind == 2) DataCopy(out[8 * step], ub[8 * a], 8);
        if (kind == 3) ub.GetValue(8 * a);
        if (kind == 4) ub.SetValue(8 * a, 2.0f);
        if (kind == 5) set_flag(pipe_t(a), pipe_t(b), EVENT_ID0);
        if (kind == 6) wait_flag(pipe_t(a), pipe_t(b), EVENT_ID0);
        if (kind == 7) pipe_barrier(pipe_t(a));
    }
}
"""


def broken_rule(text, entry, arguments, blocks):
    try:
        run_source(text, entry, arguments, blocks=blocks, auto_sync=False)
    except KernelError as error:
        return error.rule
    return None


def accesses(kind, a, b):
    """A step's pipe, and the blocks that it reads and writes."""
    return {
        "load": (MTE2, set(), {a}),
        "compute": (V, {b}, {a}),
        "store": (MTE3, {a}, set()),
        "get": (S, {a}, set()),
        "put": (S, set(), {a}),
    }.get(kind)


def has_hazard(program):
    """Whether two conflicting steps lack a path from the end of one to the start of the other."""
    before = defaultdict(set)  # for each step, the steps that end before it starts
    holds = {pipe: set() for pipe in PIPES}  # the steps that hold back each pipe's later work
    issued = {pipe: set() for pipe in PIPES}
    raised, work = {}, {}
    for step, (kind, a, b) in enumerate(program):
        if kind == "set":
            before[step] = issued[a] | holds[a] | holds[S]
            raised[a, b] = step
        elif kind == "wait":
            holds[b].add(raised.pop((a, b)))
        elif kind == "barrier":
            for source, target in itertools.product(PIPES if a == ALL else [a], repeat=2):
                holds[target] |= issued[source] | holds[source]
        else:
            work[step] = pipe, _, _ = accesses(kind, a, b)
            before[step] = holds[pipe] | holds[S]
            issued[pipe].add(step)
        before[step] |= {far for near in before[step] for far in before[near]}
    for first, second in itertools.combinations(work, 2):
        (pipe, reads, writes), (later_pipe, later_reads, later_writes) = work[first], work[second]
        conflict = writes & (later_reads | later_writes) or reads & later_writes
        if conflict and not pipe == later_pipe == S and first not in before[second]:
            return True
    return False


@st.composite
def programs(draw):
    """Random steps, skipping hazards until the last, so that long sound prefixes are common."""
    random = draw(st.randoms(use_true_random=True))
    program, raised = [], set()

    def random_work():
        return random.choice(KINDS[:5]), random.randrange(3), random.randrange(3)

    for _ in range(40):
        choice = random.random()
        if choice < 0.4:
            if not has_hazard([*program, step := random_work()]):
                program.append(step)
        elif choice < 0.9:
            pair = tuple(random.sample(PIPES, 2))
            program.append(("wait" if pair in raised else "set", *pair))
            raised ^= {pair}
        else:
            program.append(("barrier", random.choice([V, V, MTE2, MTE2, MTE3, ALL]), 0))
    return [*program, random_work(), *(("wait", *pair) for pair in sorted(raised))]


@settings(max_examples=200)
@given(programs())
def test_checker_fails_exactly_the_programs_with_a_hazard(program):
    steps = torch.tensor([(KINDS.index(kind), a, b) for kind, a, b in program], dtype=torch.int32)
    arguments = [steps, len(steps), torch.ones(8), InOut(torch.zeros(8 * len(steps)))]
    verdict = broken_rule(INTERPRETER, "interpret", arguments, 1)
    assert verdict == ("synchronisation" if has_hazard(program) else None)


SHARING = """
#include "kernel_operator.h"
using namespace AscendC;
__global__ void share(__gm__ int* program, int steps, __gm__ int8_t* memory) {
    GlobalTensor<int8_t> shared;
    shared.SetGlobalBuffer(memory);
    LocalTensor<int8_t> ub(TPosition::VECCALC, 0, 256);
    Duplicate(ub.ReinterpretCast<int16_t>(), int16_t(0), 128);
    for (__gm__ int* step = program; step < program + 4 * steps; step += 4) {
        PipeBarrier<PIPE_ALL>();
        const int kind = step[0];
        if (kind == 3) SyncAll();
        if (kind == 3 || step[1] != GetBlockIdx()) continue;
        const DataCopyExtParams bytes(1, step[3] - step[2], 0, 0, 0);
        if (kind == 2) SetAtomicAdd<int8_t>();
        if (kind == 0) DataCopyPad(ub, shared[step[2]], bytes, {});
        else DataCopyPad(shared[step[2]], ub, bytes);
        DisableDmaAtomic();
    }
}
"""
READ, WRITE, ATOMIC, SYNC_ALL = range(4)


def has_race(program):
    since_barrier = []
    for kind, core, start, end in program:
        if kind == SYNC_ALL:
            since_barrier = []
            continue
        for other_kind, other_core, other_start, other_end in since_barrier:
            overlap = start < other_end and other_start < end
            if overlap and core != other_core and (kind != other_kind or kind == WRITE):
                return True
        since_barrier.append((kind, core, start, end))
    return False


@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_checker_fails_exactly_the_programs_with_a_race(random):
    program = []
    for remaining in reversed(range(30)):
        unit = random.choice([32, 32, 8, 1])
        start, end = sorted(random.sample(range(0, 257, unit), 2))
        kind = random.choice([READ] * 5 + [WRITE] * 2 + [ATOMIC] * 2 + [SYNC_ALL])
        step = (kind, random.randrange(3), start, min(end, start + 64))
        if not remaining or not has_race([*program, step]):
            program.append(step)
    steps = torch.tensor(program, dtype=torch.int32)
    arguments = [steps, len(steps), InOut(torch.zeros(256, dtype=torch.int8))]
    assert broken_rule(SHARING, "share", arguments, 3) == ("race" if has_race(program) else None)
