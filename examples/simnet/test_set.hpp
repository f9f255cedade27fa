// Scores a test file: its metrics, and its result file.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sampan/data/loader.hpp>
#include <sampan/metrics/classification.hpp>
#include <sampan/metrics/ranking.hpp>
#include <sampan/metrics/spearman.hpp>
#include <sampan/models/simnet/anyq_config.hpp>
#include <sampan/ops/top_k.hpp>
#include <string>
#include <vector>

namespace simnet {

using namespace sampan;

/// The shortest text that reads back as the same float.
inline std::string exact(float value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

/// For one cell of a file with tabs between its columns.
inline std::string one_cell(std::string cell) {
  std::ranges::replace_if(
      cell, [](char letter) { return letter == '\t' || letter == '\n'; }, ' ');
  return cell;
}

void report_skipped(const std::filesystem::path& path, const auto& source) {
  if (source.skipped() > 0)
    std::cout << "skipped " << source.skipped() << " malformed line(s) of " << path << std::endl;
  if (source.unlabeled() > 0)
    std::cout << "left out " << source.unlabeled() << " pair(s) without a label in " << path << std::endl;
}

inline void report_labels(const text::PairLabels& labels) {
  if (labels.scores)
    std::cout << "scores from " << labels.scores->lowest << " to " << labels.scores->highest << std::endl;
  if (labels.names.empty()) return;
  std::cout << labels.names.size() << " classes:";
  for (const std::string& name : labels.names) std::cout << ' ' << std::quoted(name);
  std::cout << std::endl;
}

/// A vocabulary for other data would leave every text empty, without a word of complaint.
inline void report_unknown(const std::filesystem::path& path, const text::PairFileOptions& options,
                           const text::Vocabulary& vocabulary) {
  if (vocabulary.takes_ids()) return;
  Index known = 0;
  Index unknown = 0;
  const auto count = [&](const text::PairLine& line) {
    for (const std::string& each : line.texts) {
      const text::TokenCount found = vocabulary.count(each);
      known += found.known;
      unknown += found.unknown;
    }
  };
  for (text::PairReader reader(path, options); reader.read(count);) {
  }
  if (known == 0 && unknown > 0) throw IoError(path.string() + ": the vocabulary has none of its words");
  if (unknown > 0)
    std::cout << unknown << " of the " << known + unknown << " tokens of " << path << " are unknown" << std::endl;
}

struct Predictions {
  bool pairwise = false;
  bool cosines = false;
  std::vector<float> scores{};
  std::vector<Index> classes{};  ///< if pointwise
};

class TestSet {
 public:
  TestSet(const models::AnyQConfig& config, const text::Vocabulary& vocabulary)
      : batch_size_(config.batch_size),
        of_ids_(vocabulary.takes_ids()),
        meaning_{config.label_names, config.loss.regression} {
    text::PairReader reader(config.test_file, config.test_options());
    has_labels_ = reader.has_labels();
    has_query_ids_ = reader.has_query_ids();
    has_scores_ = meaning_.scores || (reader.has_scores() && config.net.mode == models::SimNetMode::pairwise);
    const auto keep = [&](const text::PairLine& line) {
      pairs_.push_back(text::encode<float>(line, vocabulary));
      labels_.push_back(line.score);
      has_scores_ = has_scores_ || line.score != std::floor(line.score);
      groups_.push_back(line.group);
      texts_.push_back(one_cell(line.texts[0]) + '\t' + one_cell(line.texts[1]));
    };
    if (!reader.read(keep)) reader.refuse_as_empty();
    while (reader.read(keep)) {
    }
    report_skipped(config.test_file, reader);
    report_unknown(config.test_file, config.test_options(), vocabulary);
  }

  template <class Device>
  Predictions predict(const models::SimNet<Device>& net) const {
    const NoGrad no_grad;
    const bool pairwise = net.options().mode == models::SimNetMode::pairwise;
    Predictions found{pairwise, pairwise && net.has_vectors()};
    data::DataLoader loader{
        pairs_, data::BatchSampler{data::InOrder{pairs_.size()}, batch_size_}, {.seed = 0}, Device{}};
    for (const auto& [queries, titles, negatives, labels] : loader) {
      const auto outputs = net(queries, titles);
      for (const float score : net.scores(outputs).to_vector()) found.scores.push_back(score);
      for (const Index best : argmax(outputs).to_vector()) found.classes.push_back(best);
    }
    return found;
  }

  const char* metric() const { return has_scores_ ? "spearman" : "auc"; }

  /// Prints the metrics that are defined. Returns `metric`, which may be NaN.
  double report(const Predictions& found) const {
    if (!has_labels_) return NAN;
    if (has_scores_) {
      metrics::Spearman spearman;
      spearman.update(found.scores, labels_);
      std::cout << "test spearman " << spearman.value() << std::endl;
      return spearman.value();
    }
    metrics::Auc auc;
    // With more classes, the score is still that of class 1.
    std::vector<double> positives = labels_;
    for (double& label : positives) label = found.pairwise || label == 1 ? label : 0;
    auc.update(found.scores, positives);
    std::cout << "test auc " << auc.value();
    if (!found.pairwise) {
      metrics::Accuracy accuracy;
      accuracy.update(found.classes, labels_);
      std::cout << ", accuracy " << accuracy.value();
    }
    metrics::Ranking ranking;
    ranking.update(found.scores, positives, groups_);
    if (const metrics::RankingScores scores = ranking.value(); scores.queries > 0) {
      std::cout << "; over " << scores.queries << " queries: order ratio " << scores.order_ratio << ", map "
                << scores.map << ", mrr " << scores.mrr;
    }
    std::cout << std::endl;
    return auc.value();
  }

  /// AnyQ's lines for its own files, and PaddleNLP's for the others.
  std::string result_file(const Predictions& found) const {
    std::string lines;
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      const std::string label = has_labels_ ? written(labels_[i]) + '\t' : "";
      const float score = found.scores[i];
      if (const auto& range = meaning_.scores) {
        lines += texts_[i] + '\t' + label +
                 exact(static_cast<float>(range->lowest + score * (range->highest - range->lowest)));
      } else if (found.pairwise && has_query_ids_) {
        lines += one_cell(groups_[i]) + '\t' + label + exact(score);
      } else if (found.pairwise) {
        lines += texts_[i] + '\t' + label + exact(found.cosines ? (score + 1) / 2 : score);
      } else {
        lines +=
            (of_ids_ && has_labels_ ? "" : texts_[i] + '\t') + label + written(static_cast<double>(found.classes[i]));
      }
      lines += '\n';
    }
    return lines;
  }

 private:
  std::string written(double label) const {
    if (!meaning_.names.empty()) return one_cell(meaning_.names.at(static_cast<std::size_t>(label)));
    return has_scores_ ? exact(static_cast<float>(label)) : std::to_string(std::llround(label));
  }

  Index batch_size_;
  bool of_ids_;
  text::PairLabels meaning_;
  bool has_scores_ = false;
  bool has_labels_ = false;
  bool has_query_ids_ = false;
  std::vector<text::ScoredPair> pairs_;
  std::vector<double> labels_;
  std::vector<std::string> groups_;
  std::vector<std::string> texts_;
};

}  // namespace simnet
