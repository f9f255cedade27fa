// The bodies of text/pair_file.hpp.
#pragma once

#include <sampan/text/pair_file.hpp>

namespace sampan::text {

SAMPAN_BODY PairReader::PairReader(const std::filesystem::path& path, const PairFileOptions& options)
    : options_(options), layout_(path, options), table_(path, layout_.delimiter()) {}

SAMPAN_BODY void PairReader::refuse_as_empty() const {
  table_.lines().refuse_file("it has no sample", skipped_ > 0 ? " that is well formed; " : "", first_fault_);
}

SAMPAN_BODY PairLine PairReader::parse() {
  using enum PairColumn;
  const Index width = layout_.width();
  if (std::ssize(row_.cells) < width || row_.width() > width || row_.filled() < std::min<Index>(2, width - 1)) {
    const char delimiter = layout_.delimiter();
    detail::fail<ValueError>("needs ", width, " columns (", layout_.names(), ") between ",
                             delimiter == '\t' ? "tabs" : detail::in_quotes({&delimiter, 1}), ", but it has ",
                             row_.width());
  }
  PairLine line{.number = row_.line};
  if (const std::optional<std::size_t> place = layout_.place_of(label)) {
    line.label = detail::written_label(row_.cells[*place]).value_or(-1);
    if (line.label < 0 || line.label >= options_.classes) {
      detail::fail<ValueError>("the label must be a whole number in [0, ", options_.classes, "), but it is ",
                               detail::in_quotes(row_.cells[*place]));
    }
  }
  line.group = row_.cells[*layout_.place_of(has_query_ids() ? query_id : query)];
  for (const PairColumn column : {query, title, negative}) {
    if (const std::optional<std::size_t> place = layout_.place_of(column))
      line.texts.push_back(std::move(row_.cells[*place]));
  }
  return line;
}

SAMPAN_BODY Pair encode(const PairLine& line, const Vocabulary& vocabulary) {
  Pair pair{vocabulary.encode(line.texts.at(0)), vocabulary.encode(line.texts.at(1)), {}, line.label};
  if (line.texts.size() > 2) pair.negative = vocabulary.encode(line.texts[2]);
  return pair;
}

SAMPAN_BODY PairDataset::PairDataset(const std::filesystem::path& path, const Vocabulary& vocabulary,
                                     const PairFileOptions& options) {
  PairReader reader(path, options);
  while (reader.read([&](const PairLine& line) { pairs_.push_back(encode(line, vocabulary)); })) {
  }
  if (pairs_.empty()) reader.refuse_as_empty();
  skipped_ = reader.skipped();
}

SAMPAN_BODY PairStream::PairStream(std::filesystem::path path, Vocabulary vocabulary, const PairFileOptions& options)
    : path_(std::move(path)),
      vocabulary_(std::make_shared<const Vocabulary>(std::move(vocabulary))),
      options_(options) {
  Reader reader = open();
  while (reader.next()) ++size_;
  if (size_ == 0) reader.lines.refuse_as_empty();
  skipped_ = reader.lines.skipped();
}

SAMPAN_BODY std::optional<Pair> PairStream::Reader::next() {
  std::optional<Pair> pair;
  lines.read([&](const PairLine& line) { pair = encode(line, *vocabulary); });
  return pair;
}

SAMPAN_BODY Vocabulary build_vocabulary(const std::filesystem::path& path, const PairFileOptions& options,
                                        const VocabularyLimits& limits, const TokenOptions& tokens) {
  VocabularyBuilder builder(tokens);
  PairReader reader(path, options);
  const auto count = [&](const PairLine& line) {
    for (const std::string& each : line.texts) builder.add(each);
  };
  if (!reader.read(count)) reader.refuse_as_empty();
  while (reader.read(count)) {
  }
  return builder.build(limits);
}

}  // namespace sampan::text
