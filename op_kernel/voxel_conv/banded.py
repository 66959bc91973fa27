"""VoxelConv's banded schedule, which keeps the cube unit busy.

The work is a sequence of output pixels, ordered by block of filters, then line; each core takes
one stretch of it, band by band. A band's sums stay in L0C through all channels and all depth
taps. Its input rows reach L1 once per depth tap, and each block of filters in L0B serves the
whole band. Every buffer has at least two slots, so copies overlap the arithmetic.

Tensors: x (images * channels, pixels), weight and y as PyTorch lays them out.
"""

from typing import Any

import cannbotdsl as cb

from ascend3d.op_kernel import dsl
from ascend3d.op_kernel.voxel_conv.common import BiasTable, host_entry, store_tile
from ascend3d.op_kernel.voxel_conv.schedules import (
    C0,
    PIXEL_BYTES,
    SUM_BYTES,
    Banded,
    ceil_div,
    round_up,
)


@cb.jit
def clip_rows(top, span, low, high, visible):
    """Describe `span` rows from `top` on to Load3D, of which those from `low` to `high` exist.

    Returns the first real row, the count of real rows, and the padding above and below. Load3D
    needs a real row, so a window of nothing but padding gets one below itself, which is not read.
    """
    first = min(max(top, low), high - 1)
    rows = min(top + span, high) - max(top, low) if visible else 0
    above = first - top if rows > 0 else span
    below = top + span - first - rows if rows > 0 else 0
    return first, max(rows, 1), above, below


def build(schedule: Banded) -> Any:
    conv = schedule.conv
    depth, height, width = conv.depth, conv.height, conv.width
    dtype = getattr(cb.dtypes, conv.dtype)
    bm, bn, bk = schedule.pixels, schedule.filters, schedule.step_depth
    tile_bytes = bm * bn * SUM_BYTES
    columns = schedule.loaded_columns
    row_windows = width._replace(size=columns).outputs
    sliding = dsl.Sliding(
        columns,
        width.before,
        width.after,
        taps=(schedule.filter_rows, width.taps),
        stride=(height.stride, width.stride),
        dilation=(height.dilation, width.dilation),
    )
    band_grains = schedule.band_pixels // schedule.grain
    image_lines = schedule.lines // conv.images
    copies_per_depth = height.taps // schedule.loaded_filter_rows
    steps_per_channel = schedule.loaded_filter_rows // schedule.filter_rows

    @cb.jit
    def locate(line, pixel, pixels):
        """A band's image, depth, first row and row count; its first column and first window."""
        if cb.const_expr(schedule.whole_rows):
            plane, row = line, pixel // width.outputs
            rows = (pixel + pixels - 1) // width.outputs - row + 1
            column, window = 0, pixel - row * width.outputs
        else:
            plane, row, rows = line // height.outputs, line % height.outputs, 1
            skipped = max(pixel - ceil_div(width.before, width.stride), 0)
            skipped = min(skipped, (width.size - columns) // width.stride)
            column, window = skipped * width.stride, pixel - skipped
        return plane // depth.outputs, plane % depth.outputs, row, rows, column, window

    @cb.jit
    def load_input(slot, x, channel, channels, at, rows):
        """Bring `rows` rows of input, from pixel `at` on, into L1 as (C1, pixels, C0)."""
        planes = (schedule.loaded_channels, schedule.plane_pixels)
        engine = cb.make_copy_engine(format_transform="dn2nz")
        whole = cb.reinterpret(slot, shape=planes, data_format="zn")
        if cb.const_expr(columns == width.size or schedule.loaded_rows == 1):
            source = x[channel : channel + channels, at : at + rows * columns]
            cb.mem_copy(whole, source, engine=engine)
        else:
            for row in range(rows):
                offset, start = row * (columns * PIXEL_BYTES), at + row * width.size
                target = dsl.view(whole, planes, offset)
                source = x[channel : channel + channels, start : start + columns]
                cb.mem_copy(target, source, engine=engine)

    @cb.jit
    def multiply(total, lefts, right, table, init, source, window, first_window, pixels):
        """Add the product of one block of filters and each tile of the band to its sums."""
        rows, above, below = window
        padded = above + rows + below - height.span(1, schedule.filter_rows)
        windows = (padded // height.stride + 1) * row_windows
        for tile in range(ceil_div(pixels, bm)):
            count = min(pixels - tile * bm, bm)
            first = first_window + tile * bm
            left = cb.reinterpret(lefts.produce(), shape=(count, bk))
            dsl.load_windows(
                left,
                source,
                sliding,
                rows=rows,
                pad_top=above,
                pad_bottom=below,
                first=first,
                count=min(round_up(count), windows - first),  # Only the last fractal may be ragged.
                channels=schedule.channels,
            )
            part = dsl.view(total, (count, bn), tile * tile_bytes)
            cb.matmul(part, left, right, bias=table, init=init)

    @cb.jit
    def sum_band(x, weight, total, buffers, table, owner, place, pixels, load_filters):
        inputs, banks, lefts, rights = buffers
        group, first_filter, filters = owner
        image, out_depth, out_row, out_rows, column, first_window = place
        for chunk in range(schedule.chunks):
            channel = chunk * schedule.loaded_channels
            channels = min(conv.channels - channel, schedule.loaded_channels)
            bank = banks.produce()
            if load_filters:
                dsl.load_filters(
                    bank,
                    weight,
                    at=(first_filter * conv.channels + channel) * conv.taps,
                    filters=filters,
                    channels=channels,
                    filter_shape=(conv.channels, conv.taps),
                    slots=bn,
                )
            for copy in range(depth.taps * copies_per_depth):
                d = out_depth * depth.stride - depth.before
                d += copy // copies_per_depth * depth.dilation
                visible = min(d, depth.size - 1 - d) >= 0
                top = out_row * height.stride - height.before
                top += copy % copies_per_depth * height.dilation
                span = height.span(out_rows, schedule.loaded_filter_rows)
                low, loaded, _, _ = clip_rows(top, span, 0, height.size, visible)
                at = ((d if visible else 0) * height.size + low) * width.size + column
                plane = (image * conv.groups + group) * conv.channels + channel
                slot = inputs.produce()
                load_input(slot, x, plane, channels, at, loaded)

                for step in range(ceil_div(channels, schedule.channels) * steps_per_channel):
                    c1 = step // steps_per_channel * (schedule.channels // C0)
                    filter_row = step % steps_per_channel * schedule.filter_rows
                    tap = (copy * schedule.loaded_filter_rows + filter_row) * width.taps
                    right = cb.reinterpret(rights.produce(), shape=(bk, bn))
                    offset = (c1 * conv.taps + tap) * (bn * PIXEL_BYTES)
                    cb.mem_copy(right, dsl.view(bank, (bk, bn), offset))
                    first, rows, above, below = clip_rows(
                        top + filter_row * height.dilation,
                        height.span(out_rows, schedule.filter_rows),
                        low,
                        low + loaded,
                        visible,
                    )
                    offset = (c1 * schedule.plane_pixels + (first - low) * columns) * PIXEL_BYTES
                    source = dsl.view(slot, (C0,), offset)
                    init = chunk + copy + step == 0
                    window = (rows, above, below)
                    multiply(total, lefts, right, table, init, source, window, first_window, pixels)

    @cb.jit
    def convolve(x, weight, bias, y):
        l1, l0a, l0b, l0c = cb.MemLoc.L1, cb.MemLoc.L0A, cb.MemLoc.L0B, cb.MemLoc.L0C
        input_shape = (schedule.input_slot_elements,)
        bank_shape = (schedule.loaded_channels * conv.taps, bn)
        buffers = (
            cb.Channel(l1, input_shape, dtype, depth=schedule.input_slots, data_format="nd"),
            cb.Channel(l1, bank_shape, dtype, depth=schedule.filter_slots, data_format="zn"),
            cb.Channel(l0a, (bm, bk), dtype, depth=2, data_format="nz"),
            cb.Channel(l0b, (bk, bn), dtype, depth=2, data_format="zn"),
        )
        sums_shape = (bm, bn * schedule.band_tiles)
        sums = cb.Channel(l0c, sums_shape, cb.dtypes.float32, depth=2, data_format="nz")
        biases = BiasTable(bias, bn)

        begin = cb.get_block_idx() * schedule.grains // schedule.blocks
        end = (cb.get_block_idx() + 1) * schedule.grains // schedule.blocks
        block_grains = schedule.lines * schedule.line_grains
        grain = begin
        while grain < end:
            block, line = grain // block_grains, grain // schedule.line_grains % schedule.lines
            done = grain % schedule.line_grains
            grains = min(min(end - grain, schedule.line_grains - done), band_grains)
            pixel = done * schedule.grain
            pixels = min(grains * schedule.grain, schedule.line_pixels - pixel)
            group, skipped = block // schedule.filter_blocks, block % schedule.filter_blocks * bn
            first_filter, filters = group * conv.filters + skipped, min(conv.filters - skipped, bn)
            new_filters = min(grain - begin, grain % block_grains) == 0

            total, table = sums.produce(), biases.load(first_filter, filters)
            owner, place = (group, first_filter, filters), locate(line, pixel, pixels)
            load_filters = new_filters if schedule.resident else True
            sum_band(x, weight, total, buffers, table, owner, place, pixels, load_filters)

            image, position = line // image_lines, line % image_lines
            at = (image * conv.groups * conv.filters + first_filter) * conv.output_volume
            at += position * schedule.line_pixels + pixel
            for tile in range(ceil_div(pixels, bm)):
                count = min(pixels - tile * bm, bm)
                offset = tile * tile_bytes
                store_tile(y, total, offset, at + tile * bm, count, filters, conv.output_volume)
            grain += grains

    return host_entry(convolve, conv, schedule.blocks)
