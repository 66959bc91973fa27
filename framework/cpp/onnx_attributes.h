// An ONNX node's attributes, from the JSON text that GE's parser hands to a plugin:
//   {"attribute": [{"f": "0.2", "name": "max_radius", "type": 1}, {"i": 8, "name": "n", "type": 2}]}
// Our nodes hold only numbers, so each attribute is one flat object. GE leaves out a zero.
#ifndef ASCEND3D_FRAMEWORK_ONNX_ATTRIBUTES_H
#define ASCEND3D_FRAMEWORK_ONNX_ATTRIBUTES_H

#include <algorithm>
#include <cctype>
#include <cstring>

#include "shape_rule.h"

namespace ascend3d {

class OnnxAttributes {
public:
    explicit OnnxAttributes(std::string json) : json_(std::move(json)) {
        const auto isPadding = [](unsigned char c) { return std::isspace(c) || c == '"'; };
        json_.erase(std::remove_if(json_.begin(), json_.end(), isPadding), json_.end());
    }

    bool Has(const std::string& name) const { return Find(name) != std::string::npos; }

    int64_t Int(const std::string& name) const {
        int64_t value = 0;
        Field(name, ",i:") >> value;
        return value;
    }

    std::vector<int64_t> Ints(const std::string& name) const {
        std::istringstream field = Field(name, ",ints:[");
        std::vector<int64_t> values;
        char separator = ',';
        for (int64_t value = 0; separator == ',' && field >> value >> separator;) {
            values.push_back(value);
        }
        return values;
    }

    // GE prints only six digits of a float, which would move a radius and so change indices. The
    // exporter adds the exact bits; they count unless someone has edited the float since.
    float Float(const std::string& name) const {
        float printed = 0;
        Field(name, ",f:") >> printed;
        if (!Has(name + "_bits")) {
            return printed;
        }
        const auto bits = static_cast<uint32_t>(Int(name + "_bits"));
        float exact = 0;
        std::memcpy(&exact, &bits, sizeof(exact));
        return Text(exact) == Text(printed) ? exact : printed;
    }

private:
    // Keys are sorted, so "type" always follows "name".
    size_t Find(const std::string& name) const { return json_.find("name:" + name + ","); }

    // The text after `key` in the attribute's object, or no text.
    std::istringstream Field(const std::string& name, const std::string& key) const {
        Require(Has(name), "the ONNX node needs the attribute {}", name);
        const size_t begin = json_.rfind('{', Find(name)) + 1;
        const std::string object = "," + json_.substr(begin, json_.find('}', begin) - begin);
        const size_t at = object.find(key);
        return std::istringstream(at == std::string::npos ? "" : object.substr(at + key.size()));
    }

    std::string json_;
};

}  // namespace ascend3d

#endif  // ASCEND3D_FRAMEWORK_ONNX_ATTRIBUTES_H
