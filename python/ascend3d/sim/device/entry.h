// Calls a kernel's entry with the launch's arguments, converted to its parameters' types.
#pragma once

#include <utility>

#include "numeric.h"

namespace sim {

struct Argument {
    enum Kind { Memory, Integer, Real } kind;
    const char* name;
    void* pointer;
    uint64_t bytes;
    int64_t integer;
    bool negative;
    double real;
};

[[noreturn]] void refuse_argument(const Argument& argument, const char* expected);
[[noreturn]] void refuse_argument_count(size_t given, size_t expected);
void copy_argument(const Argument& argument, void* destination, size_t bytes);

template <class T>
T convert(const Argument& argument) {
    if constexpr (std::is_pointer_v<T>) {
        if (argument.kind != Argument::Memory) refuse_argument(argument, "a tensor, a buffer or None");
        return static_cast<T>(argument.pointer);
    } else if constexpr (std::is_enum_v<T>) {
        return T(convert<std::underlying_type_t<T>>(argument));
    } else if constexpr (std::is_integral_v<T>) {
        const T value = T(argument.integer);
        if (argument.kind != Argument::Integer || int64_t(value) != argument.integer ||
            argument.negative != (value < T(0))) {
            refuse_argument(argument, "an int that its type can hold");
        }
        return value;
    } else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>) {
        if (argument.kind == Argument::Memory) refuse_argument(argument, "a number");
        return T(argument.kind == Argument::Real ? argument.real : double(argument.integer));
    } else {
        T value;
        copy_argument(argument, &value, sizeof value);
        return value;
    }
}

template <class Function>
struct Parameters;

template <class... Types>
struct Parameters<void (*)(Types...)> {
    // Everything is inlined here, as the vendor's compiler does. The build leaves `sim_entry`, which
    // converts the arguments, without instrumentation.
    template <auto Kernel>
    [[gnu::noinline, gnu::flatten]] static void run(Types... values) {
        Kernel(values...);
    }

    template <auto Kernel, size_t... Index>
    static void call([[maybe_unused]] const Argument* arguments, std::index_sequence<Index...>) {
        run<Kernel>(convert<std::decay_t<Types>>(arguments[Index])...);
    }

    template <auto Kernel>
    static void call(const Argument* arguments, size_t count) {
        if (count != sizeof...(Types)) refuse_argument_count(count, sizeof...(Types));
        call<Kernel>(arguments, std::index_sequence_for<Types...>());
    }
};

}  // namespace sim

// The names are prefixed so that they hide no kernel's.
#define SIM_ENTRY(...)                                                                                          \
    extern "C" [[gnu::externally_visible, gnu::flatten]] void sim_entry(const sim::Argument* sim_arguments,     \
                                                                        size_t sim_count) {                     \
        constexpr auto sim_kernel = &__VA_ARGS__;                                                               \
        sim::Parameters<std::remove_const_t<decltype(sim_kernel)>>::call<sim_kernel>(sim_arguments, sim_count); \
    }
