// Convolution for double, and for whatever else cuDNN has no channels-last algorithm for. It sums in a fixed order: an
// image's element in one thread, and a weight's gradient in a reduction.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/conv_plan.hpp>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/cuda/window.cuh>
#include <sampan/engine/lane.hpp>
#include <sampan/engine/long_sum.hpp>

namespace sampan::detail::nvidia {

template <Floating T>
struct DirectConvolution : Summing<Compute<T>> {
  using C = Compute<T>;

  ConvPass pass;
  ConvGeometry geometry;
  ConvOperands<T> operands;
  Index shares;  ///< of the output's rows, for a weight's gradient

  SAMPAN_DEVICE void operator()(Index at) const {
    store(at, pass == ConvPass::forward ? output(at) : input_gradient(at));
  }

  SAMPAN_DEVICE C load(Index /*outer*/, Index share, Index at) const { return weight_gradient(at, share); }
  SAMPAN_DEVICE void store(Index at, C sum) const { operands.result[at] = convert<T>(sum); }

 private:
  SAMPAN_HD Index group_inputs() const { return geometry.in_channels / geometry.groups; }
  SAMPAN_HD Index group_outputs() const { return geometry.out_channels / geometry.groups; }
  SAMPAN_HD Index x_at(Index image, Index row, Index column) const {
    return ((image * geometry.rows.input + row) * geometry.columns.input + column) * geometry.in_channels;
  }
  SAMPAN_HD Index y_at(Index image, Index row, Index column) const {
    return ((image * geometry.rows.output() + row) * geometry.columns.output() + column) * geometry.out_channels;
  }
  SAMPAN_HD Index weight_at(Index out, Index row_tap, Index column_tap) const {
    return ((out * geometry.rows.taps + row_tap) * geometry.columns.taps + column_tap) * group_inputs();
  }
  SAMPAN_HD C product(Index first, Index second) const {
    return convert<C>(operands.first[first]) * convert<C>(operands.second[second]);
  }

  SAMPAN_HD C output(Index at) const {
    const ImagePlace y(at, geometry.rows.output(), geometry.columns.output(), geometry.out_channels);
    const Index inputs = group_inputs();
    C sum = 0;
    for (Index i = 0; i < geometry.rows.taps; ++i) {
      const Index row = input_under(geometry.rows, y.row, i);
      for (Index j = 0; row >= 0 && j < geometry.columns.taps; ++j) {
        const Index column = input_under(geometry.columns, y.column, j);
        if (column < 0) continue;
        const Index x = x_at(y.image, row, column) + y.channel / group_outputs() * inputs;
        const Index weight = weight_at(y.channel, i, j);
        for (Index in = 0; in < inputs; ++in) sum += product(x + in, weight + in);
      }
    }
    return sum;
  }

  SAMPAN_HD C input_gradient(Index at) const {
    const ImagePlace x(at, geometry.rows.input, geometry.columns.input, geometry.in_channels);
    const Index first_out = x.channel / group_inputs() * group_outputs();
    const Index in = x.channel % group_inputs();
    C sum = 0;
    for (Index i = 0; i < geometry.rows.taps; ++i) {
      const Index row = output_over(geometry.rows, x.row, i);
      for (Index j = 0; row >= 0 && j < geometry.columns.taps; ++j) {
        const Index column = output_over(geometry.columns, x.column, j);
        if (column < 0) continue;
        const Index y = y_at(x.image, row, column);
        for (Index out = first_out; out < first_out + group_outputs(); ++out) {
          sum += product(y + out, weight_at(out, i, j) + in);
        }
      }
    }
    return sum;
  }

  SAMPAN_HD C weight_gradient(Index at, Index share) const {
    // A weight is laid out like a batch of small images, one for each output channel.
    const ImagePlace weight(at, geometry.rows.taps, geometry.columns.taps, group_inputs());
    const Index out = weight.image;
    const Index in = out / group_outputs() * group_inputs() + weight.channel;
    LongSum<Lane<C>> sum;
    Index terms = 0;
    const Index height = geometry.rows.output();
    for (Index line = share; line < geometry.batch * height; line += shares) {
      const Index image = line / height;
      const Index i = line % height;
      const Index row = input_under(geometry.rows, i, weight.row);
      for (Index j = 0; row >= 0 && j < geometry.columns.output(); ++j) {
        const Index column = input_under(geometry.columns, j, weight.column);
        if (column >= 0) sum.add(product(x_at(image, row, column) + in, y_at(image, i, j) + out), terms++);
      }
    }
    return sum.value().value;
  }
};

template <Floating T>
void convolve_directly(Cuda device, ConvPass pass, const ConvGeometry& geometry, const ConvOperands<T>& operands) {
  if (pass == ConvPass::forward || pass == ConvPass::backward_input) {
    const Index count = pass == ConvPass::forward ? geometry.output_size() : geometry.input_size();
    return for_each_index(device, count, DirectConvolution<T>{{}, pass, geometry, operands, 1});
  }
  // Each row of the output is a share of its own, unless the partial sums would then take more than about 2 MiB.
  constexpr Index most_threads = Index{1} << 18;
  const Index weights = geometry.weight_size();
  const Index shares = std::min(geometry.batch * geometry.rows.output(),
                                std::max<Index>(most_per_thread * most_threads / std::max<Index>(weights, 1), 1));
  reduce_values(device, 1, shares, weights, DirectConvolution<T>{{}, pass, geometry, operands, shares});
}

}  // namespace sampan::detail::nvidia
