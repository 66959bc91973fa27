// Builds a BallQuery graph from IR nodes, runs it through ge::Session, and compares the indices with
// the operator's formula. The number of points is -1 in the graph, which runs at three sizes.
#include <cstdint>
#include <cstring>
#include <iostream>
#include <map>
#include <random>
#include <vector>

#include "ascend3d_proto.h"
#include "ball_query_golden.h"
#include "ge/ge_api.h"
#include "graph/graph.h"
#include "graph/operator_factory.h"

namespace {

constexpr uint32_t GRAPH_ID = 0;

ge::TensorDesc Floats(const std::vector<int64_t>& shape) {
    return ge::TensorDesc(ge::Shape(shape), ge::FORMAT_ND, ge::DT_FLOAT);
}

ge::Operator Input(const char* name, int64_t index, const std::vector<int64_t>& shape) {
    ge::Operator input = ge::OperatorFactory::CreateOperator(name, "Data");
    input.SetAttr("index", index);
    input.UpdateInputDesc("x", Floats(shape));
    input.UpdateOutputDesc("y", Floats(shape));
    return input;
}

ge::Graph BuildGraph() {
    ge::Operator xyz = Input("xyz", 0, {CLOUDS, 3, -1});
    ge::Operator centers = Input("center_xyz", 1, {CENTERS, CLOUDS, 3});
    ge::op::Ascend3dBallQuery query("query");
    query.set_input_xyz(xyz).set_input_center_xyz(centers);
    query.set_attr_min_radius(MIN_RADIUS).set_attr_max_radius(MAX_RADIUS).set_attr_sample_num(SAMPLES);

    ge::Graph graph("ball_query");
    graph.SetInputs({xyz, centers}).SetOutputs(std::vector<ge::Operator>{query});
    return graph;
}

std::vector<float> RandomCoordinates(int64_t count, std::mt19937& random) {
    std::vector<float> values(count);
    for (float& value : values) {
        value = std::uniform_real_distribution<float>()(random);
    }
    return values;
}

ge::Tensor HostTensor(const std::vector<int64_t>& shape, const std::vector<float>& values) {
    return ge::Tensor(Floats(shape), reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(float));
}

bool RunsRight(ge::Session& session, int64_t points) {
    std::mt19937 random(points);
    const std::vector<float> xyz = RandomCoordinates(CLOUDS * 3 * points, random);
    const std::vector<float> centers = RandomCoordinates(CENTERS * CLOUDS * 3, random);
    const std::vector<ge::Tensor> inputs{HostTensor({CLOUDS, 3, points}, xyz),
                                         HostTensor({CENTERS, CLOUDS, 3}, centers)};
    std::vector<ge::Tensor> outputs;
    if (session.RunGraph(GRAPH_ID, inputs, outputs) != ge::SUCCESS || outputs.size() != 1) {
        std::cerr << "N = " << points << ": the graph did not run. " << ge::GEGetErrorMsg() << '\n';
        return false;
    }
    const std::vector<int32_t> expected = Golden(xyz, centers, points);
    const size_t bytes = expected.size() * sizeof(int32_t);
    const ge::Tensor& idx = outputs.front();
    const bool right = idx.GetTensorDesc().GetShape().GetDims() == std::vector<int64_t>{CENTERS, CLOUDS, SAMPLES} &&
                       idx.GetSize() >= bytes && std::memcmp(idx.GetData(), expected.data(), bytes) == 0;
    std::cout << "N = " << points << (right ? ": equal to" : ": DIFFERENT from") << " the golden result\n";
    return right;
}

bool RunSession(const std::map<ge::AscendString, ge::AscendString>& options) {
    ge::Session session(options);
    if (session.AddGraph(GRAPH_ID, BuildGraph()) != ge::SUCCESS) {
        std::cerr << "GE refused the graph. " << ge::GEGetErrorMsg() << '\n';
        return false;
    }
    return RunsRight(session, 33) && RunsRight(session, 1024) && RunsRight(session, 20000);
}

}  // namespace

int main() {
    // Without the precision mode, GE rounds the coordinates to float16, which changes indices.
    const std::map<ge::AscendString, ge::AscendString> options{
        {"ge.exec.deviceId", "0"}, {"ge.graphRunMode", "0"}, {"ge.exec.precision_mode", "must_keep_origin_dtype"}};
    if (ge::GEInitialize(options) != ge::SUCCESS) {
        std::cerr << "GE did not start. " << ge::GEGetErrorMsg() << '\n';
        return 1;
    }
    const bool passed = RunSession(options);
    return ge::GEFinalize() == ge::SUCCESS && passed ? 0 : 1;
}
