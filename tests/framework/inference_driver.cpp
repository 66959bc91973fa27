// Puts the generated inference behind one C function, which reads and writes text.
#include "operators.h"

using namespace ascend3d;

// A count, then that many values. A count of -1 stands for no list.
static std::optional<Dims> ReadList(std::istream& words) {
    int count = 0;
    words >> count;
    if (count < 0) {
        return std::nullopt;
    }
    Dims values(count);
    for (int64_t& value : values) {
        words >> value;
    }
    return values;
}

static std::string ReadWord(std::istream& words) {
    std::string word;
    words >> word;
    return word;
}

static std::string Shapes(const Declaration& op, std::istream& words) {
    std::vector<std::optional<Dims>> shapes;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
        shapes.push_back(ReadList(words));
    }
    std::vector<AttributeValue> attributes;
    for (AttributeKind kind : op.attributes) {
        if (kind == AttributeKind::FLOAT) {
            attributes.emplace_back(static_cast<float>(std::stod(ReadWord(words))));
        } else if (kind == AttributeKind::INT) {
            attributes.emplace_back(int64_t{std::stoll(ReadWord(words))});
        } else {
            attributes.emplace_back(*ReadList(words));
        }
    }
    std::string answer;
    for (const Dims& dims : InferShapes(op, shapes, attributes)) {
        answer += Text(dims) + ",";
    }
    return answer;
}

static std::string Dtypes(const Declaration& op, std::istream& words) {
    std::vector<std::optional<std::string>> dtypes;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
        const std::string word = ReadWord(words);
        dtypes.push_back(word == "None" ? std::nullopt : std::optional(word));
    }
    std::string answer;
    for (const std::string& dtype : InferDtypes(op, dtypes)) {
        answer += "'" + dtype + "',";
    }
    return answer;
}

extern "C" const char* Ask(int index, const char* request) {
    thread_local std::string answer;
    const Declaration& op = *std::vector{DECLARATIONS}[index];
    std::istringstream words(request);
    try {
        answer = ReadWord(words) == "shapes" ? Shapes(op, words) : Dtypes(op, words);
    } catch (const std::invalid_argument& error) {
        answer = std::string("!") + error.what();
    }
    return answer.c_str();
}
