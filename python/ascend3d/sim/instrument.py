"""Makes a kernel's machine code report its scalar work and its raw memory accesses."""

from __future__ import annotations

import re

# g++ calls a hook at the head of each basic block, before each load and store, and on division by
# zero. (The address sanitiser would skip a store that follows a load from the same place.)
# -O1 keeps apart the calls of different lines, which higher levels merge.
FLAGS = [
    "-O1",
    "-fsanitize-coverage=trace-pc",
    "-fsanitize=thread,integer-divide-by-zero",
    "-fno-sanitize-recover=integer-divide-by-zero",
    "-fno-stack-protector",
    "-fno-threadsafe-statics",
]

_CHARGE = {
    "x86_64": "\tmovl\t${}, %edi\n\tcall\tsim_charge@PLT",
    "aarch64": "\tmov\tw0, {}\n\tbl\tsim_charge",
}
_LONGEST_BLOCK = 65535  # what one aarch64 move holds
_HOOK = re.compile("__sanitizer_cov_trace_pc|__tsan_")
_INSTRUCTION = re.compile(r"\t[a-z]")


def charge_blocks(assembly: str, machine: str) -> str:
    """Replace each coverage hook by a call that passes the length of its basic block."""
    lines = assembly.split("\n")
    head, length, in_entry = None, 0, False

    def close_block() -> None:
        if head is not None:
            lines[head] = _CHARGE[machine].format(min(max(length, 1), _LONGEST_BLOCK))

    for number, line in enumerate(lines):
        if line == "sim_entry:":
            in_entry = True
        elif line.startswith("\t.cfi_endproc"):
            close_block()
            head, in_entry = None, False
        elif not _INSTRUCTION.match(line):
            continue
        elif "__tsan_func_" in line or (in_entry and _HOOK.search(line)):
            lines[number] = ""
        elif "__sanitizer_cov_trace_pc" in line:
            close_block()
            head, length = number, 0
        else:
            # An access hook is not the kernel's work, nor is the move that passes it the address.
            length += -1 if "__tsan_" in line else 1
    return "\n".join(lines)
