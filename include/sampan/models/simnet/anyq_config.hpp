// The JSON file that describes a SimNet run in Baidu's AnyQ, with Sampan's further keys. Link sampan::text.
#pragma once

#include <filesystem>
#include <optional>
#include <sampan/io/files/json_config.hpp>
#include <sampan/models/simnet/simnet_loss.hpp>
#include <sampan/optim/adam.hpp>
#include <sampan/optim/sgd.hpp>
#include <sampan/text/pair_file.hpp>
#include <sampan/text/vocabulary_file.hpp>
#include <string>
#include <variant>

namespace sampan::models {

/// Where the vocabulary of word files comes from: `path`, a hash, or else the training file.
struct VocabularySource {
  std::filesystem::path path{};
  Index hash_size = 0;
  text::VocabularyLimits limits{};
  text::TokenOptions tokens{};
  std::string encoding = "UTF-8";  ///< of `path`
};

/// A path that the file does not give is empty.
struct AnyQConfig {
  SimNetOptions net{};  ///< with word files, its vocabulary_size is not known yet
  SimNetLoss loss{};
  bool in_batch_negatives = false;
  std::variant<optim::Sgd, optim::Adam> optimizer{};
  std::optional<VocabularySource> vocabulary{};  ///< empty for files of ids
  std::filesystem::path train_file{};
  std::filesystem::path test_file{};
  std::filesystem::path result_file{};
  std::filesystem::path model_folder{};
  Index epochs = 0;
  Index batch_size = 0;
  Index use_epoch = 0;
  bool states_use_epoch = false;  ///< or else that is the last epoch
  std::optional<bool> use_cuda{};
  bool shuffle = true;
  Index stream_buffer = 0;  ///< if positive, the training file is streamed through a shuffle buffer of this size
  bool skip_bad_lines = false;
  std::vector<text::PairColumn> train_columns{};
  std::vector<text::PairColumn> test_columns{};
  std::optional<bool> header{};
  std::vector<std::string> label_names{};
  bool states_classes = false;     ///< or else the labels' names give their number
  std::string encoding = "UTF-8";  ///< of the training file and the test file

  /// Those of the training file, or the config's names.
  text::PairLabels find_labels() const;
  /// Sets the names, the number of classes and the loss's range, from a training file's labels or a saved model's.
  void use_labels(const text::PairLabels& labels);

  text::PairFileOptions train_options() const;
  text::PairFileOptions test_options() const;
  text::Vocabulary make_vocabulary() const;
};

/// An IoError names a key that is unknown, missing or of a wrong type. Paths are relative to the working directory.
AnyQConfig read_anyq_config(const std::filesystem::path& path);

}  // namespace sampan::models

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/models/simnet/impl/anyq_config.ipp>
#endif
