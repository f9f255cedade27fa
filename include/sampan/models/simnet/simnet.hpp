// SimNet: networks that score how alike two short texts are.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <sampan/models/simnet/match_pooling.hpp>
#include <sampan/nn/embedding.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/recurrent.hpp>
#include <sampan/nn/sequence_conv.hpp>
#include <sampan/ops/compare.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/similarity.hpp>
#include <sampan/ops/softmax.hpp>
#include <string>
#include <utility>

namespace sampan::models {

/// Which network a SimNet is.
enum class SimNetKind : std::uint8_t {
  bow,     ///< the sum of the embeddings, then softsign
  cnn,     ///< a window convolution, ReLU, and the maximum over the text
  gru,     ///< the last state of Paddle's cell
  lstm,    ///< likewise
  mm_dnn,  ///< a two-way LSTM, and MatchPooling of the two texts. A text has no vector of its own
};

/// Whether a SimNet learns from ranked triples or from labelled pairs.
enum class SimNetMode : std::uint8_t {
  pairwise,   ///< learns from a query, a positive and a negative; the score is a cosine, or MM-DNN's one output
  pointwise,  ///< learns from a query, a title and a class; the score is the probability of class 1
};

/// Options of a SimNet.
struct SimNetOptions {
  SimNetKind kind = SimNetKind::bow;
  SimNetMode mode = SimNetMode::pairwise;
  Index vocabulary_size = 0;
  Index embedding = 128;
  Index hidden = 128;     ///< the width of the head
  Index recurrent = 128;  ///< gru, lstm and mm_dnn
  Index filters = 256;    ///< cnn and mm_dnn
  Index window = 3;       ///< cnn
  Index classes = 2;      ///< pointwise; with 1, the one output is the score
  bool head_relu = true;  ///< all but mm_dnn, whose head has tanh
  MatchAxis left{};       ///< mm_dnn
  MatchAxis right{};

  friend bool operator==(const SimNetOptions&, const SimNetOptions&) = default;
};

/// Both texts share every layer. Matrices start uniform within sqrt(6 / (rows + columns)), and biases at zero.
/// A call with a type, as in `net.vectors<bfloat16>(texts)`, computes the convolution and the head in that; its result
/// is float.
///
/// The head is a linear layer and ReLU: on each text if pairwise, and if pointwise on both together, with another
/// linear layer to the classes. MM-DNN convolves the image of all dot products between the texts' states, max-pools it
/// to a grid, and applies ReLU, a linear layer, tanh and a last linear layer.
///
/// Unlike in AnyQ, the CNN has one bias for both texts, and MM-DNN has one head, a softmax before its loss, a kernel of
/// the size of its window, and a grid that is stretched over a text of any length.
template <AnyDevice Device = Cpu>
class SimNet {
 public:
  using Ids = RaggedIds<Device>;
  using Vectors = Tensor<Shape<dyn, dyn>, float, Device>;
  using Scores = Tensor<Shape<dyn>, float, Device>;

  nn::Embedding<dyn, dyn, Device> embedding;
  std::optional<nn::SequenceConv<dyn, dyn, dyn, Device>> conv;
  std::optional<nn::Gru<dyn, dyn, Device>> gru;
  std::optional<nn::Lstm<dyn, dyn, Device>> lstm;
  std::optional<nn::BiLstm<dyn, dyn, Device>> bilstm;
  std::optional<MatchPooling<Device>> match;
  std::optional<nn::Linear<dyn, dyn, Device>> head;
  std::optional<nn::Linear<dyn, dyn, Device>> output;
  SAMPAN_MEMBERS(embedding, conv, gru, lstm, bilstm, match, head, output)

  explicit SimNet(const SimNetOptions& options)
      : embedding(options.vocabulary_size, options.embedding), options_(options) {
    const bool pointwise = options.mode == SimNetMode::pointwise;
    if (pointwise && options.classes < 1)
      detail::fail<ValueError>("SimNet: needs 1 class or more, but got ", options.classes);
    const Index width = make_encoder();
    head.emplace(pointwise && !bilstm ? 2 * width : width, options.hidden);
    if (pointwise || bilstm) output.emplace(options.hidden, pointwise ? options.classes : 1);
    for_each_parameter(*this, [](const std::string& name, auto& parameter) {
      if (name.starts_with("match.")) return;
      if (parameter.rank == 1 || name.find("peepholes") != std::string::npos) return parameter.fill(0);
      const Dims dims = parameter.dims();
      const double bound = std::sqrt(6 / static_cast<double>(dims[0] + detail::row_width(dims)));
      nn::init::uniform(parameter, -bound, bound);
    });
  }

  const SimNetOptions& options() const { return options_; }
  Device device() const { return embedding.weight.device(); }
  /// Whether a text has a vector of its own.
  bool has_vectors() const { return !bilstm; }

  /// A vector for each text: after the head if pairwise, and before it if pointwise.
  template <Floating T = float>
  Vectors vectors(const Ids& texts) const {
    if (!has_vectors()) detail::fail<ValueError>("SimNet: MM-DNN scores two texts together, and has no vector for one");
    return options_.mode == SimNetMode::pairwise ? through_head<T>(encode<T>(texts)) : encode<T>(texts);
  }

  /// The vectors of a pairwise model at length one, so that their dot products are the scores.
  template <Floating T = float>
  Vectors unit_vectors(const Ids& texts) const {
    return normalize(vectors<T>(texts), least_length);
  }

  /// [pairs, classes] if pointwise, and [pairs, 1] if pairwise: the score.
  Vectors operator()(const Ids& left, const Ids& right) const { return outputs(left, right); }

  /// The same, as a call that can be given a type.
  template <Floating T = float>
  Vectors outputs(const Ids& left, const Ids& right) const {
    const Index count = checked_count(left, right);
    if (!has_vectors()) {
      const auto items = read(concat(left, right));
      return matched<T>(slice(items, 0, count), slice(items, count, 2 * count));
    }
    const Vectors both = vectors<T>(concat(left, right));
    return compare<T>(slice<0>(both, 0, count), slice<0>(both, count, 2 * count));
  }

  /// The same from the texts' `vectors`.
  template <Floating T = float>
  Vectors compare(const Vectors& left, const Vectors& right) const {
    if (options_.mode == SimNetMode::pairwise) return unsqueeze<1>(cosine_similarity(left, right, least_length));
    return (*output)(through_head<T>(concat<1>(left, right)));
  }

  /// Of what either of those gives.
  Scores scores(const Vectors& given) const {
    const bool is_score = options_.mode == SimNetMode::pairwise || options_.classes == 1;
    return is_score ? select<1>(given, 0) : select<1>(softmax(given), 1);
  }

  /// The scores of the positives and of the negatives, for a pairwise model. The query is encoded once.
  template <Floating T = float>
  std::pair<Scores, Scores> contrast(const Ids& queries, const Ids& positives, const Ids& negatives) const {
    if (options_.mode != SimNetMode::pairwise) detail::fail<ValueError>("SimNet: a pointwise model takes no triples");
    const Index count = checked_count(queries, positives);
    checked_count(queries, negatives);
    const Ids texts = concat(queries, positives, negatives);
    if (!has_vectors()) {
      const auto items = read(texts);
      const auto own = slice(items, 0, count);
      const Scores both = scores(matched<T>(concat(own, own), slice(items, count, 3 * count)));
      return {slice<0>(both, 0, count), slice<0>(both, count, 2 * count)};
    }
    const auto units = reshape<Shape<3, dyn, dyn>>(unit_vectors<T>(texts), {3, count, options_.hidden});
    const auto cosines = sum<2>(slice<0, 0, 1>(units) * slice<0, 1, 3>(units));
    return {select<0>(cosines, 0), select<0>(cosines, 1)};
  }

 private:
  using Items = typename MatchPooling<Device>::Items;
  /// Paddle's, whose floor of 1e-8 is on the square.
  static constexpr NormalizeOptions least_length{1e-4};

  /// Returns the width of its result.
  Index make_encoder() {
    const SimNetOptions& o = options_;
    const nn::RecurrentOptions cell{.like_paddle = true};
    if (o.kind == SimNetKind::bow) return o.embedding;
    if (o.kind == SimNetKind::cnn) return conv.emplace(o.embedding, o.filters, o.window), o.filters;
    if (o.kind == SimNetKind::gru) return gru.emplace(o.embedding, o.recurrent, cell), o.recurrent;
    if (o.kind == SimNetKind::lstm) return lstm.emplace(o.embedding, o.recurrent, cell), o.recurrent;
    for (auto& direction : bilstm.emplace(o.embedding, o.recurrent, cell).weights)
      direction.bias_ih = decltype(direction.bias_ih)();
    match.emplace(o.filters, o.left, o.right);
    return o.filters * o.left.cells * o.right.cells;
  }

  static Index checked_count(const Ids& left, const Ids& right) {
    if (left.size() != right.size())
      detail::fail<ShapeError>("SimNet: cannot pair ", left.size(), " texts with ", right.size());
    return left.size();
  }

  template <Floating T>
  Vectors encode(const Ids& texts) const {
    if (conv) {
      const auto windows = (*conv)(texts.with_values(cast<T>(embedding(texts.values()))));
      // The ReLU comes after the maximum, where it gives the same for less.
      return relu(cast<float>(sequence_pool(windows, SequencePooling::max)));
    }
    if (gru) return (*gru)(embedding(texts)).last;
    if (lstm) return (*lstm)(embedding(texts)).last;
    return softsign(embedding_bag(texts, embedding.weight, SequencePooling::sum));
  }

  template <Floating T>
  Vectors through_head(const Vectors& x) const {
    const detail::Clamp clamp = options_.head_relu ? detail::Clamp{.low = 0} : detail::Clamp{};
    return cast<float>(detail::apply_linear(cast<T>(x), head->weight, head->bias, clamp));
  }

  /// In MM-DNN, id 0 is padding, and has no embedding.
  Items read(const Ids& texts) const {
    const auto present = unsqueeze<1>(cast<float>(texts.values() != 0));
    return (*bilstm)(texts.with_values(embedding(texts.values()) * present)).output;
  }

  template <Floating T>
  Vectors matched(const Items& left, const Items& right) const {
    return (*output)(tanh(cast<float>((*head)(cast<T>((*match)(left, right))))));
  }

  SimNetOptions options_;
};

}  // namespace sampan::models
