// An operator's declaration as C++ sees it, and GE's shape and dtype inference over it. It holds no
// CANN type. The checks, their order and their messages are those of op_host/declaration.py.
#ifndef ASCEND3D_FRAMEWORK_DECLARATION_H
#define ASCEND3D_FRAMEWORK_DECLARATION_H

#include <algorithm>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "shape_rule.h"

namespace ascend3d {

using Dims = std::vector<int64_t>;
using Row = std::vector<std::string>;
inline const Dims DYNAMIC_RANK{-2};

struct InputPort {
    const char* name;
    const char* layout;
    bool optional;
};

enum class AttributeKind { FLOAT, INT, INTS };

struct Declaration {
    const char* name;
    std::vector<InputPort> inputs;
    std::vector<AttributeKind> attributes;
    size_t outputCount;
    std::vector<Row> dtypes;  // allowed combinations of the inputs, then the outputs
    std::vector<Row> ranks;   // allowed combinations of the inputs, in decimal
    std::vector<Sizes> (*rule)(const RuleInputs&, const std::vector<AttributeValue>&);
};

// The rows that agree with `given`, blaming the first input that leaves none.
template <typename Demand>
std::vector<Row> MatchingRows(const Declaration& op, std::vector<Row> rows,
                              const std::vector<std::optional<std::string>>& given, Demand demand) {
    std::string narrowedBy;
    for (size_t column = 0; column < op.inputs.size(); ++column) {
        if (!given[column]) {
            continue;
        }
        const InputPort& port = op.inputs[column];
        std::vector<Row> kept;
        Row allowed;
        for (const Row& row : rows) {
            if (row[column] == *given[column]) {
                kept.push_back(row);
            }
            if (std::find(allowed.begin(), allowed.end(), row[column]) == allowed.end()) {
                allowed.push_back(row[column]);
            }
        }
        Require(!kept.empty(), "{} must {}{}, got {}", port.name, demand(port, OneOf(allowed)), narrowedBy,
                *given[column]);
        if (kept.size() < rows.size() && narrowedBy.empty()) {
            narrowedBy = std::string(", to match ") + port.name;
        }
        rows = kept;
    }
    return rows;
}

// The outputs' dtype names. An absent input has no value. Throws std::invalid_argument.
inline Row InferDtypes(const Declaration& op, const std::vector<std::optional<std::string>>& dtypes) {
    const auto demand = [](const InputPort&, const std::string& allowed) { return "be " + allowed; };
    const Row row = MatchingRows(op, op.dtypes, dtypes, demand).front();
    return Row(row.begin() + op.inputs.size(), row.end());
}

inline RuleInputs WithUnknowns(const std::vector<std::optional<Dims>>& shapes, const Row& ranks) {
    RuleInputs inputs(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
        if (!shapes[i]) {
            continue;
        }
        inputs[i].emplace(std::stoul(ranks[i]));
        for (size_t axis = 0; axis < shapes[i]->size(); ++axis) {
            if ((*shapes[i])[axis] >= 0) {
                (*inputs[i])[axis] = (*shapes[i])[axis];
            }
        }
    }
    return inputs;
}

// The outputs' shapes, passing -1 dimensions and -2 ranks through. Throws std::invalid_argument.
inline std::vector<Dims> InferShapes(const Declaration& op, const std::vector<std::optional<Dims>>& shapes,
                                     const std::vector<AttributeValue>& attributes) {
    std::vector<std::optional<std::string>> knownRanks(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
        Require(shapes[i] || op.inputs[i].optional, "{} needs the input {}", op.name, op.inputs[i].name);
    }
    for (size_t i = 0; i < shapes.size(); ++i) {
        if (shapes[i] && *shapes[i] != DYNAMIC_RANK) {
            const bool valid = std::all_of(shapes[i]->begin(), shapes[i]->end(), [](int64_t dim) { return dim >= -1; });
            Require(valid, "the shape of {} must hold sizes or -1, or be (-2,), got {}", op.inputs[i].name, *shapes[i]);
            knownRanks[i] = std::to_string(shapes[i]->size());
        }
    }
    const auto demand = [](const InputPort& port, const std::string& allowed) {
        return "have " + allowed + " dimensions, " + port.layout;
    };
    std::vector<std::vector<Sizes>> results;
    std::exception_ptr firstError;
    for (const Row& ranks : MatchingRows(op, op.ranks, knownRanks, demand)) {
        try {
            results.push_back(op.rule(WithUnknowns(shapes, ranks), attributes));
        } catch (const std::invalid_argument&) {
            firstError = firstError ? firstError : std::current_exception();
        }
    }
    if (results.empty()) {
        std::rethrow_exception(firstError);
    }
    if (results.size() > 1) {
        return std::vector<Dims>(op.outputCount, DYNAMIC_RANK);
    }
    std::vector<Dims> outputs;
    for (const Sizes& sizes : results.front()) {
        Dims& dims = outputs.emplace_back();
        for (const Size& size : sizes) {
            dims.push_back(size.value);
        }
    }
    return outputs;
}

}  // namespace ascend3d

#endif  // ASCEND3D_FRAMEWORK_DECLARATION_H
