// The values that a generated shape rule computes with: the C++ side of op_host/shapes.py.
#ifndef ASCEND3D_FRAMEWORK_SHAPE_RULE_H
#define ASCEND3D_FRAMEWORK_SHAPE_RULE_H

#include <cstdint>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace ascend3d {

// An integer or a condition that may be unknown until run time. Whatever is computed from an
// unknown one is unknown too.
struct Size {
    Size() = default;
    Size(int64_t number) : value(number), known(true) {}

    int64_t value = -1;
    bool known = false;
};

#define ASCEND3D_SIZE_OPERATOR(op) \
    inline Size operator op(Size a, Size b) { return a.known && b.known ? Size(a.value op b.value) : Size(); }
ASCEND3D_SIZE_OPERATOR(+)
ASCEND3D_SIZE_OPERATOR(-)
ASCEND3D_SIZE_OPERATOR(*)
ASCEND3D_SIZE_OPERATOR(/)
ASCEND3D_SIZE_OPERATOR(%)
ASCEND3D_SIZE_OPERATOR(&)
ASCEND3D_SIZE_OPERATOR(|)
ASCEND3D_SIZE_OPERATOR(<)
ASCEND3D_SIZE_OPERATOR(<=)
ASCEND3D_SIZE_OPERATOR(>)
ASCEND3D_SIZE_OPERATOR(>=)
ASCEND3D_SIZE_OPERATOR(==)
ASCEND3D_SIZE_OPERATOR(!=)
#undef ASCEND3D_SIZE_OPERATOR

using Sizes = std::vector<Size>;
using RuleInputs = std::vector<std::optional<Sizes>>;  // an absent input has no value
using AttributeValue = std::variant<float, int64_t, std::vector<int64_t>>;

template <typename Value>
std::string Text(const Value& value) {
    std::ostringstream text;
    text << value;
    return text.str();
}

inline std::string Text(const Size& size) { return Text(size.value); }

inline std::string Text(const std::vector<int64_t>& values) {
    std::string text;
    for (int64_t value : values) {
        text += (text.empty() ? "" : ", ") + Text(value);
    }
    return "(" + text + (values.size() == 1 ? ",)" : ")");
}

// "a, b or c"
template <typename Value>
std::string OneOf(const std::vector<Value>& choices) {
    std::string text = Text(choices.front());
    for (size_t i = 1; i < choices.size(); ++i) {
        text += (i + 1 < choices.size() ? ", " : " or ") + Text(choices[i]);
    }
    return text;
}

// Throws on a false condition, with each {} of `pattern` filled in. An unknown one waits for the
// real shape.
template <typename... Values>
void Require(Size condition, const char* pattern, const Values&... values) {
    if (!condition.known || condition.value != 0) {
        return;
    }
    std::string message = pattern;
    for (const std::string& text : std::vector<std::string>{Text(values)...}) {
        message.replace(message.find("{}"), 2, text);
    }
    throw std::invalid_argument(message);
}

// A list attribute at the last of `lengths`, which a shorter one reaches by repeating each value.
inline Sizes Expanded(const char* name, const AttributeValue& attribute, const std::vector<size_t>& lengths) {
    const auto& values = std::get<std::vector<int64_t>>(attribute);
    bool allowed = false;
    for (size_t length : lengths) {
        allowed |= length == values.size();
    }
    Require(allowed, "{} must have {} values, got {}: {}", name, OneOf(lengths), values.size(), values);
    Sizes sizes;
    for (int64_t value : values) {
        sizes.insert(sizes.end(), lengths.back() / values.size(), Size(value));
    }
    return sizes;
}

}  // namespace ascend3d

#endif  // ASCEND3D_FRAMEWORK_SHAPE_RULE_H
