// The gradients of a pointwise convolution, a block of pixels at a time, so that each operand is fetched from memory
// and converted once.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/correlation.hpp>

namespace sampan::detail::cpu::pointwise {

/// Each thread sums into its own copy of the weight's gradient, and the copies must not outweigh the images.
inline bool suits(const ConvGeometry& geometry) {
  return is_pointwise(geometry) && geometry.groups == 1 &&
         geometry.weight_size() * num_threads() <= geometry.input_size() + geometry.output_size();
}

/// Rows of a block, as far apart as keeps them in the cache together.
template <class C>
class Block {
 public:
  Block(const PixelSource<C>& source, Index most_rows)
      : stride(is_awkward_stride<C>(source.channels) ? round_up(source.channels, 16) | 16 : source.channels),
        rows(most_rows, stride),
        source_(source),
        buffer_(most_rows * stride) {}

  const C* fetch(Range pixels) const {
    if (stride == source_.channels) return source_.view(pixels, buffer_.data());
    source_.read(pixels, buffer_.data(), stride);
    return buffer_.data();
  }

  const Index stride;
  const Offsets rows;

 private:
  const PixelSource<C>& source_;
  Scratch<C> buffer_;
};

/// `job` wants the weight's gradient, and may want dx, which is not rounded.
template <class C>
SAMPAN_NOINLINE void differentiate(const ConvGradients<C>& job) {
  const Index inputs = job.geometry.in_channels;
  const Index outputs = job.geometry.out_channels;
  const Index pixels = job.geometry.output_pixels();
  const PanelLayout<C> layout(outputs, inputs);
  const Scratch<C> packed(job.dx != nullptr ? layout.size() : 0);
  const auto pack = [&](Range rows) {
    layout.pack({job.weight + rows.begin * inputs, inputs, 1}, rows.begin, rows.size(), packed.data());
  };
  if (job.dx != nullptr) parallel_for(outputs, inputs, pack, 16);

  constexpr Index step = 96;  // enough rows to pay for a pass over the weight, and few enough to stay in the cache
  const int parts = product_parts(pixels, (inputs + 16) * outputs);
  const WeightSums<C> sums(inputs * outputs, parts);
  const Offsets channels(std::max(inputs, outputs), 1);
  const Offsets sum_rows(inputs, outputs);
  const Offsets dx_rows(step, inputs);

  parallel_parts(parts, [&](int part) {
    const Block<C> of_x(*job.x, step);
    const Block<C> of_dy(job.dy, step);
    C* const own = sums.cleared(part);
    CarriedSums<C> carried(own, 1, sums.size(), 0);
    const Range share = share_of(pixels, part, parts);
    for (Index first = share.begin; first < share.end; first += step) {
      const Range rows{first, std::min(first + step, share.end)};
      const Range next{rows.end, std::min(rows.end + step, share.end)};
      const C* const dy = of_dy.fetch(rows);
      const C* const x = of_x.fetch(rows);
      Lookahead lookahead;
      lookahead.add(job.dy.memory(next));
      lookahead.add(job.dx != nullptr ? job.dy.also_reads(next) : job.x->memory(next));
      carried.make_room(rows.size());
      job.kernel.tiles({inputs,
                        outputs,
                        rows.size(),
                        x,
                        channels.data(),
                        of_x.rows.data(),
                        {dy, of_dy.stride, panel_width<C>()},
                        own,
                        sum_rows.data(),
                        true,
                        {},
                        &lookahead});
      if (job.dx == nullptr) continue;

      lookahead = {};
      lookahead.add(job.x->memory(next));
      lookahead.add(job.dx->memory(next.begin * inputs, next.size() * inputs));
      C* const dx = job.dx->place(first * inputs, nullptr);
      const Product<C> product{rows.size(),
                               inputs,
                               outputs,
                               dy,
                               of_dy.rows.data(),
                               channels.data(),
                               layout.panels(packed.data()),
                               dx,
                               dx_rows.data(),
                               false,
                               {},
                               &lookahead,
                               layout.size() > packed_block};
      multiply_to_any_depth<C>(product, multiply<C>);
      job.dx->commit(part, first * inputs, rows.size(), dx);
    }
    carried.finish();
  });
  sums.collect(outputs, job.dweight);
}

}  // namespace sampan::detail::cpu::pointwise
