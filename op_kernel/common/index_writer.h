#ifndef ASCEND3D_COMMON_INDEX_WRITER_H
#define ASCEND3D_COMMON_INDEX_WRITER_H

#include "chip.h"

namespace ascend3d {

// Writes indices that the scalar unit produces one by one to consecutive places in global memory.
// See Store for a run of less than a block.
class IndexWriter {
public:
    static constexpr int32_t CAPACITY = 512;

    __aicore__ inline explicit IndexWriter(Arena& arena) : buffer_(arena.Take<int32_t>(CAPACITY + BLOCK)) {}

    __aicore__ inline void Open(const GlobalTensor<int32_t>& start) { next_ = start; }

    __aicore__ inline void Push(int32_t index) {
        buffer_.SetValue(count_++, index);
        if (count_ < CAPACITY) return;
        // A block stays behind, so that the last store is never shorter than one.
        Flush(CAPACITY - BLOCK);
        for (count_ = 0; count_ < BLOCK; ++count_)
            buffer_.SetValue(count_, buffer_.GetValue(CAPACITY - BLOCK + count_));
    }

    __aicore__ inline void Close() {
        if (count_ > 0) Flush(count_);
        count_ = 0;
    }

private:
    __aicore__ inline void Flush(int32_t count) {
        Fence<HardEvent::S_MTE3>();
        Store(next_, buffer_, count);
        Fence<HardEvent::MTE3_S>();
        next_ = next_[count];
    }

    LocalTensor<int32_t> buffer_;
    GlobalTensor<int32_t> next_;
    int32_t count_ = 0;
};

}  // namespace ascend3d

#endif  // ASCEND3D_COMMON_INDEX_WRITER_H
