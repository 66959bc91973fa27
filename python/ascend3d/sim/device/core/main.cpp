// The process that runs one launch. sim/launcher.py writes its command line and reads its results.
//
//   runtime KERNEL FOLDER ARCHITECTURE UB L1 L0A L0B L0C BT BLOCKS RESIDENT_BLOCKS CUBE VECTOR
//           AUTO_SYNC STEP_LIMIT [KIND VALUE ELEMENT_BYTES NAME]...
#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>

#include <cinttypes>
#include <cstdlib>

#include "core/state.h"
#include "entry.h"

namespace sim {
namespace {

std::vector<Argument> arguments;
void (*kernel_entry)(const Argument*, size_t);

void on_crash(int number, siginfo_t*, void* context) {
    const mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
    const uintptr_t counter = registers.gregs[REG_RIP];
#else
    const uintptr_t counter = registers.pc;
#endif
    if (launch.in_kernel(counter))
        fail_at(Rule::Crash, counter - launch.image_start, "the kernel crashed (%s)", strsignal(number));
    fail_at(Rule::Crash, launch.sites[core ? core->site : 0].offset, "the launch crashed in or after this call (%s)",
            strsignal(number));
}

void catch_crashes() {
    constexpr size_t kHandlerStackBytes = 256 << 10;  // its own, in case the kernel's overflowed
    stack_t stack{};
    stack.ss_sp = map_zeroes(kHandlerStackBytes);
    stack.ss_size = kHandlerStackBytes;
    sigaltstack(&stack, nullptr);
    struct sigaction action{};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
    for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) sigaction(number, &action, nullptr);
}

int measure_kernel(dl_phdr_info* library, size_t, void* path) {
    if (std::strcmp(library->dlpi_name, static_cast<const char*>(path)) != 0) return 0;
    launch.image_start = library->dlpi_addr;
    for (int index = 0; index < library->dlpi_phnum; ++index) {
        const auto& segment = library->dlpi_phdr[index];
        launch.image_end = std::max(launch.image_end, library->dlpi_addr + segment.p_vaddr + segment.p_memsz);
    }
    return 1;
}

void load_kernel(char* path) {
    void* library = dlopen(path, RTLD_NOW);
    if (!library) {
        const char *reason = dlerror(), *missing = std::strstr(reason, "undefined symbol: ");
        if (!missing) abandon(reason);
        missing = std::strrchr(missing, ' ') + 1;
        const char* readable = abi::__cxa_demangle(missing, nullptr, nullptr, nullptr);
        fail_at(Rule::Link, 0, "%s", readable && missing[0] == '_' ? readable : missing);
    }
    dl_iterate_phdr(measure_kernel, path);
    kernel_entry = reinterpret_cast<decltype(kernel_entry)>(dlsym(library, "sim_entry"));
}

Argument parse_argument(char** words) {
    Argument argument{};
    argument.name = words[3];
    const char kind = words[0][0];
    if (kind == 'n') {
        argument.kind = Argument::Integer;
        argument.integer =
            words[1][0] == '-' ? std::strtoll(words[1], nullptr, 10) : int64_t(std::strtoull(words[1], nullptr, 10));
        argument.negative = words[1][0] == '-';
    } else if (kind == 'f') {
        argument.kind = Argument::Real;
        argument.real = std::strtod(words[1], nullptr);
    } else if (kind != '0') {
        argument.bytes = std::strtoull(words[1], nullptr, 10);
        argument.pointer =
            map_tensor(uint32_t(arguments.size()), Role(kind), argument.bytes, std::atoi(words[2]), words[3]);
    }
    return argument;
}

void save_sites() {
    FILE* file = open_in_folder("w", "sites");
    for (const Site& site : launch.sites) std::fprintf(file, "%" PRIuPTR "\n", site.offset);
    if (std::fclose(file) != 0) abandon("writing the source locations");
}

void save_core_names() {
    FILE* file = open_in_folder("w", "cores");
    for (uint32_t number = 0; number < launch.core_count(); ++number)
        std::fprintf(file, "%s\n", describe_core(number).value);
    if (std::fclose(file) != 0) abandon("writing the cores' names");
}

}  // namespace

void refuse_argument(const Argument& argument, const char* expected) {
    fail_at(Rule::Argument, 0, "%s must be %s, to match the kernel's parameter", argument.name, expected);
}

void refuse_argument_count(size_t given, size_t expected) {
    fail_at(Rule::Argument, 0, "the kernel takes %zu arguments, got %zu", expected, given);
}

void copy_argument(const Argument& argument, void* destination, size_t bytes) {
    if (!argument.pointer || argument.bytes != bytes) {
        fail_at(Rule::Argument, 0, "%s must be a struct of %zu bytes, to match the kernel's parameter", argument.name,
                bytes);
    }
    std::memcpy(destination, argument.pointer, bytes);
}

}  // namespace sim

int main(int count, char** words) {
    using namespace sim;
    char** word = words + 3;
    const auto next = [&] { return std::strtoll(*word++, nullptr, 10); };
    launch.folder = words[2];
    launch.architecture = int(next());
    for (int space = 1; space < kSpaces; ++space) launch.capacities[space] = uint32_t(next());
    launch.blocks = uint32_t(next());
    launch.resident_blocks = uint32_t(next());
    launch.cube_per_block = uint32_t(next());
    launch.vector_per_block = uint32_t(next());
    launch.has_scheduler = next();
    launch.auto_sync = next();
    launch.step_limit = next();
    // Tick zero and site zero stand for "none".
    launch.issues.push_back({0, 0, 0, 0, UINT32_MAX});
    launch.sites.push_back({0, nullptr});

    catch_crashes();
    for (; word < words + count; word += 4) arguments.push_back(parse_argument(word));
    load_kernel(words[1]);
    run_cores([] { kernel_entry(arguments.data(), arguments.size()); });
    save_outputs();
    save_sites();
    save_core_names();
}
