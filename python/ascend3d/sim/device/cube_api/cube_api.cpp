// The parts of the tensor-level cube calls that need the runtime.
#include "cube_api/cube_api.h"

#include "runtime.h"

namespace sim {

int bias_unit() { return architecture() == 3510 ? 1 : 2; }

void copy_l1_to_bias(Address destination, Address source, Type destination_type, Type source_type, uint32_t runs,
                     uint32_t length, uint32_t source_gap, uint32_t gap) {
    begin(Pipe::MTE1, "DataCopy");
    require_type(destination_type, {source_type == Type::I32 ? Type::I32 : Type::F32});
    const uint32_t unit = bias_unit();
    cube::copy_to_bias("DataCopy", destination, source, {source_type, runs, length * unit, source_gap, gap * unit});
}

namespace cube_api {

void unimplemented(const char* call, const char* feature) {
    begin(Pipe::S, call);
    fail(Rule::Unimplemented, "the simulator does not implement %s", feature);
}

void needs_950(const char* call) {
    begin(Pipe::S, call);
    fail(Rule::Unsupported, "only the Ascend 950 has this form");
}

void fill(Address destination, Type type, cube::Fill runs) {
    enter("Fill");
    if (architecture() >= 2201) {
        require_type(type, {Type::I16, Type::U16, Type::F16, Type::BF16, Type::I32, Type::U32, Type::F32});
        for (uint32_t field : {runs.blocks, runs.gap}) require_range("blockNum and dstGap", field, 0, 32767);
    } else {
        architecture() == 2002 ? require_type(type, {Type::I16, Type::U16, Type::F16})
                               : require_type(type, {Type::F16});
        // These chips fill one fractal a repeat, without gaps.
        runs.blocks = destination.space() == Space::L1 ? cube::kFractalRows : 1;
        runs.gap = 0;
    }
    require_range("repeatTimes", runs.repeats, 0, 32767);
    if (architecture() == 3510) require_space(destination, Space::L1, "dst");
    cube::fill("Fill", destination, runs);
}

void wrong_cast(Type destination) {
    begin(Pipe::FIX, "Fixpipe");
    fail(Rule::Unsupported, "quantPre does not give the destination's %s", name_of(destination));
}

}  // namespace cube_api
}  // namespace sim
