// The network in cases/weights-v1.safetensors: one of each layer whose names or layout a weights file fixes.
#pragma once

#include <cstdint>
#include <sampan/sampan.hpp>
#include <vector>

namespace sampan::test {

struct ReleasedNet {
  nn::Conv2d<2, 4, 3> conv;
  nn::BatchNorm<4> norm;
  nn::Embedding<5, 4> table;
  nn::BiLstm<4, 2> lstm;
  nn::TransformerBlock<4, 2, 6> block;
  nn::Linear<4, 3> head;
  SAMPAN_MEMBERS(conv, norm, table, lstm, block, head)

  /// Three numbers from each of the image, recurrent and attention layers.
  std::vector<float> outputs(const Tensor<Shape<1, 3, 3, 2>>& image) const {
    const RaggedIds<> text{{4, 1, 3}};
    const auto [output, last, state] = lstm(table(text));
    std::vector<float> all;
    for (const auto& part : {head(norm(conv(image))).to_vector(), head(last).to_vector(),
                             head(mean<1>(block(table(to_padded(text))))).to_vector()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }
};

}  // namespace sampan::test
