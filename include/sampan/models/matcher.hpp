// A SimNet together with its vocabulary: what is saved, and what a program serves from. Link sampan::text.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <filesystem>
#include <sampan/io/weights/weights.hpp>
#include <sampan/models/simnet/simnet.hpp>
#include <sampan/text/pair_labels.hpp>
#include <sampan/text/vocabulary.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// A header holds 100 MB, and spelling JSON inside JSON can double its length.
inline constexpr std::size_t largest_header_vocabulary = 40'000'000;

/// Format 1 has the vocabulary in the metadata. A larger one than `largest` becomes a tensor, in format 2.
io::SafetensorsWriter matcher_writer(const std::vector<StateEntry>& weights, const models::SimNetOptions& options,
                                     const sampan::text::Vocabulary& vocabulary, const sampan::text::PairLabels& labels,
                                     std::size_t largest = largest_header_vocabulary);

sampan::text::Vocabulary saved_vocabulary(const io::SafetensorsReader& file, const std::string& origin);
models::SimNetOptions saved_options(const io::SafetensorsReader& file, const std::string& origin);
sampan::text::PairLabels saved_labels(const io::SafetensorsReader& file, const std::string& origin);

}  // namespace detail

namespace models {

/// A candidate's place in the list that was given, and its score.
struct RankedText {
  Index index;  ///< among the candidates
  float score;
};

/// Its const members can be called from several threads.
template <AnyDevice Device = Cpu>
class Matcher {
 public:
  /// The name of the model's file in a folder.
  static constexpr std::string_view file_name = "model.safetensors";

  SimNet<Device> net;
  text::Vocabulary vocabulary;
  text::PairLabels labels{};

  /// From a file, or from the folder that has it. While it loads, it needs about three times the size of the embedding
  /// table.
  static Matcher load(std::filesystem::path path) {
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) path /= file_name;
    const io::SafetensorsReader file(path);
    const std::string origin = detail::display_name(path);
    const SimNetOptions options = detail::saved_options(file, origin);
    const detail::PrivateRandom random({});  // so that loading does not move the program's random stream
    Matcher loaded{SimNet<Device>(options), detail::saved_vocabulary(file, origin), detail::saved_labels(file, origin)};
    io::load_weights(file, loaded.net, {.map = io::WeightMap{}.ignore("vocabulary")});
    return loaded;
  }

  /// One safetensors file, with the options, the vocabulary and the labels. It replaces `path` as save_weights does.
  ///
  /// The metadata `simnet` is JSON with `format` (1), the members of SimNetOptions, and `labels` or `score_range` if
  /// there are any. `vocabulary` has its `kind`, `size`, token options and `words`; over 40 MB, it is a U8 tensor of
  /// that name instead, and `format` is 2.
  void save(const std::filesystem::path& path) const {
    if (vocabulary.size() > net.options().vocabulary_size) {
      detail::fail<ValueError>("Matcher: the vocabulary has ", vocabulary.size(), " ids, but the network has rows for ",
                               net.options().vocabulary_size);
    }
    detail::matcher_writer(detail::collect_state(net), net.options(), vocabulary, labels).save(path);
  }

  /// [texts, width], on the host. A pairwise model's have length one, so that their dot products are its scores. The
  /// head's ReLU can leave one all zero. MM-DNN has none.
  template <text::Texts R>
  Tensor<Shape<dyn, dyn>> vectors(const R& texts) const {
    const bool pairwise = net.options().mode == SimNetMode::pairwise;
    return in_chunks(vocabulary.encode(texts),
                     [&](const Ids& ids) { return pairwise ? net.unit_vectors(ids) : net.vectors(ids); });
  }

  /// The candidates from best to worst; of equals, the earlier first.
  template <text::Texts R = std::vector<std::string_view>>
  std::vector<RankedText> rank(std::string_view query, const R& candidates) const {
    const NoGrad no_grad;
    const std::vector<std::int64_t> words = vocabulary.encode(query);
    const auto copies = [&](Index count) { return to_device(RaggedIds<>(std::vector(count, words)), net.device()); };
    const Vectors own = net.has_vectors() ? net.vectors(copies(1)) : Vectors{};
    const auto score = [&](const Ids& ids) {
      if (!net.has_vectors()) return Vectors(unsqueeze<1>(net.scores(net(copies(ids.size()), ids))));
      const Vectors others = net.vectors(ids);
      return Vectors(unsqueeze<1>(net.scores(net.compare(broadcast_to<Shape<dyn, dyn>>(own, others.dims()), others))));
    };
    std::vector<RankedText> ranked;
    for (const float each : in_chunks(vocabulary.encode(candidates), score).to_vector())
      ranked.push_back({std::ssize(ranked), each});
    std::stable_sort(ranked.begin(), ranked.end(), [](RankedText a, RankedText b) { return a.score > b.score; });
    return ranked;
  }

 private:
  using Ids = RaggedIds<Device>;
  using Vectors = typename SimNet<Device>::Vectors;

  template <class Function>
  Tensor<Shape<dyn, dyn>> in_chunks(const RaggedIds<>& texts, const Function& function) const {
    constexpr Index chunk = 256;
    const NoGrad no_grad;
    std::vector<Tensor<Shape<dyn, dyn>>> parts;
    for (Index first = 0; first == 0 || first < texts.size(); first += chunk) {
      const Ids ids = to_device(slice(texts, first, std::min(first + chunk, texts.size())), net.device());
      parts.push_back(to_device<Cpu>(function(ids)));
    }
    return concat<0>(parts);
  }
};

}  // namespace models
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/models/impl/matcher.ipp>
#endif

#include <sampan/core/end_header.inc>
