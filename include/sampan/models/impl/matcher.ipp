// The bodies of models/matcher.hpp.
#pragma once

#include <sampan/models/matcher.hpp>

namespace sampan::detail {

inline constexpr Index matcher_format = 2;

/// Calls `visit(key, size)`, with the keys of a saved model.
template <class Options, class Visit>
void for_each_size(Options& options, const Visit& visit) {
  visit("vocabulary_size", options.vocabulary_size);
  visit("embedding", options.embedding);
  visit("hidden", options.hidden);
  visit("recurrent", options.recurrent);
  visit("filters", options.filters);
  visit("window", options.window);
  visit("classes", options.classes);
  for (const auto& [side, axis] : {std::pair("left.", &options.left), std::pair("right.", &options.right)}) {
    visit(text(side, "window"), axis->window);
    visit(text(side, "cells"), axis->cells);
    visit(text(side, "min_length"), axis->min_length);
  }
}

inline bool fits(const sampan::text::PairLabels& labels, const models::SimNetOptions& options) {
  const bool has_classes = options.mode == models::SimNetMode::pointwise && options.classes > 1;
  return (labels.names.empty() || !has_classes || std::ssize(labels.names) == options.classes) &&
         std::ranges::all_of(labels.names, is_utf8) &&
         (!labels.scores || labels.scores->lowest < labels.scores->highest);
}

inline std::string to_json(const models::SimNetOptions& options, const sampan::text::PairLabels& labels, Index format) {
  if (!fits(labels, options))
    fail<ValueError>("Matcher: its labels need a name in UTF-8 for each class, and a lowest score below the highest");
  constexpr std::array kinds{"bow", "cnn", "gru", "lstm", "mm_dnn"};
  JsonConfig::Json json{{"format", format},
                        {"kind", kinds.at(static_cast<std::size_t>(options.kind))},
                        {"mode", options.mode == models::SimNetMode::pairwise ? "pairwise" : "pointwise"},
                        {"head_relu", options.head_relu}};
  for_each_size(options, [&](const std::string& key, Index size) { json[key] = size; });
  if (!labels.names.empty()) json["labels"] = labels.names;
  if (labels.scores) json["score_range"] = {labels.scores->lowest, labels.scores->highest};
  return json.dump();
}

SAMPAN_BODY io::SafetensorsWriter matcher_writer(const std::vector<StateEntry>& weights,
                                                 const models::SimNetOptions& options,
                                                 const sampan::text::Vocabulary& vocabulary,
                                                 const sampan::text::PairLabels& labels, std::size_t largest) {
  const std::string json = vocabulary.to_json();
  if (json.size() <= largest)
    return weights_writer(weights, {{"simnet", to_json(options, labels, 1)}, {"vocabulary", json}});
  io::SafetensorsWriter writer = weights_writer(weights, {{"simnet", to_json(options, labels, 2)}});
  const Array bytes(Cpu::memory(), DType::u8, Dims{std::ssize(json)});
  json.copy(bytes.data<char>(), json.size());
  WriterAccess::add(writer, "vocabulary", bytes);
  return writer;
}

SAMPAN_BODY sampan::text::Vocabulary saved_vocabulary(const io::SafetensorsReader& file, const std::string& origin) {
  using sampan::text::Vocabulary;
  if (file.metadata().contains("vocabulary")) return Vocabulary::from_json(file.metadata().at("vocabulary"), origin);
  const auto bytes = file.read<Shape<dyn>, std::uint8_t>("vocabulary");
  return Vocabulary::from_json({reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(bytes.size())},
                               origin);
}

/// Of the largest tensors that these options make.
inline double largest_tensor(const models::SimNetOptions& o) {
  using enum models::SimNetKind;
  const auto product = [](auto... sizes) { return (static_cast<double>(sizes) * ...); };
  double width = product(o.kind == bow ? o.embedding : o.kind == cnn ? o.filters : o.recurrent);
  double encoder = o.kind == cnn ? product(o.filters, o.window, o.embedding) : 0;
  if (o.kind >= gru) encoder = product(o.recurrent, std::max(o.recurrent, o.embedding));
  if (o.kind == mm_dnn) {
    width = product(o.filters, o.left.cells, o.right.cells);
    encoder = std::max(encoder, product(o.filters, o.left.window, o.right.window));
  }
  return std::max({product(o.vocabulary_size, o.embedding), encoder, product(width, o.hidden),
                   o.mode == models::SimNetMode::pointwise ? product(o.classes, o.hidden) : 0});
}

SAMPAN_BODY models::SimNetOptions saved_options(const io::SafetensorsReader& file, const std::string& origin) {
  if (!file.metadata().contains("simnet") ||
      (!file.metadata().contains("vocabulary") && file.find("vocabulary") == nullptr)) {
    fail<IoError>(origin, ": it is no saved SimNet, since its metadata has no 'simnet' and 'vocabulary'");
  }
  const auto saved = JsonConfig::parse(file.metadata().at("simnet"), origin);
  if (saved.whole("format", 1) > matcher_format) saved.refuse("format", "is that of a newer release of Sampan");
  models::SimNetOptions options{
      .kind = static_cast<models::SimNetKind>(saved.choice("kind", {"bow", "cnn", "gru", "lstm", "mm_dnn"})),
      .mode = static_cast<models::SimNetMode>(saved.choice("mode", {"pairwise", "pointwise"})),
      .head_relu = saved.flag("head_relu", true)};
  for_each_size(options, [&](const std::string& key, Index& size) { size = saved.whole(key, 0, {}, Index{1} << 31); });
  double held = 0;
  for (const io::TensorInfo& tensor : file.tensors()) held += static_cast<double>(tensor.dims.product());
  if (largest_tensor(options) > held) fail<IoError>(origin, ": its metadata describes a larger network than it holds");
  return options;
}

SAMPAN_BODY sampan::text::PairLabels saved_labels(const io::SafetensorsReader& file, const std::string& origin) {
  const auto saved = JsonConfig::parse(file.metadata().at("simnet"), origin);
  sampan::text::PairLabels labels{saved.strings("labels")};
  if (saved.has("score_range")) {
    const JsonConfig::Json& range = saved.at("score_range");
    if (!range.is_array() || range.size() != 2 || !range[0].is_number() || !range[1].is_number())
      saved.refuse("score_range", "must be two numbers");
    labels.scores = {range[0].get<double>(), range[1].get<double>()};
  }
  if (!fits(labels, saved_options(file, origin))) fail<IoError>(origin, ": its labels do not fit its network");
  return labels;
}

}  // namespace sampan::detail
