// The JSON file that describes a SimNet run in Baidu's AnyQ, with Sampan's further keys. Link sampan::text.
#pragma once
#include <sampan/core/begin_header.inc>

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
///
/// The file can have comments, 16 MiB and 64 levels. A repeated key is an error; `comment` and keys that start with `_`
/// are passed over. AnyQ's keys are:
/// - `net`: `module_name` (`bow`, `cnn`, `gru`, `lstm`, `mm_dnn`) or `class_name` (`BOW`, `CNN`, `GRU`, `LSTM`,
///   `MMDNN`), and the sizes of SimNetOptions: `emb_dim` or `embedding_dim`; `hidden_dim`, `hidden_size` or `bow_dim`;
///   `gru_dim` or `lstm_dim`; `num_filters`; `filter_size`; and for MM-DNN `window_size_left` and `_right` (3), and
///   `dpool_size_left` and `_right` (2).
/// - `task_mode`: `pairwise`, or `pointwise` with `n_class` (2).
/// - `loss`: `class_name`, which is `HingeLoss` with `margin` (0.1) or `LogLoss` if pairwise, `SoftmaxCrossEntropyLoss`
///   if pointwise, or in either mode `MSELoss`, which learns the training file's lowest and highest score as 0 and 1.
/// - `optimizer`: `class_name` (`SGDOptimizer`, `AdamOptimizer`), `learning_rate`, `beta1`, `beta2` and `epsilon`.
/// - `dict_size`, below which the files' ids must be.
/// - `train_file_path`, `test_file_path` and `result_file_path`.
/// - `epoch_num`, and `batch_size`, which is the total over one trainer's replicas.
/// - `model_path`, in which epoch e, from 0, is saved as `e/`; and `use_epoch`, which chooses the latest run's model
///   that predicts, by default its last.
/// - `match_mask`: with 0, MM-DNN pads shorter texts to `max_len_left` and `max_len_right`.
/// - `use_cuda`: 0 keeps to the CPU, and 1 uses a GPU if one works. `num_threads` is ignored.
///
/// Sampan adds these:
/// - `vocabulary`, for files of words: `path` with that file's `encoding`, or `hash_size`, or else `min_count` and
///   `max_size`; and `lowercase`, `characters` and `keep_unknown`, as in text::TokenOptions.
/// - `optimizer.lazy_mode`: Adam updates only the rows of the batch.
/// - `loss.in_batch_negatives`: each query is set against the batch's other titles, so the file needs no negatives.
/// - `net.head_relu`: false drops the head's ReLU, as PaddleNLP does.
/// - `labels`: the names of the classes, from 0. By default they are those of the training file, and give `n_class`.
/// - `shuffle` (true), and `stream_buffer`, which streams the training file through a shuffle buffer of that size.
/// - `encoding`, `skip_bad_lines`, `header` and `columns`, as in text::PairFileOptions. The last has a list of roles
///   under `train`, `test` or both.
AnyQConfig read_anyq_config(const std::filesystem::path& path);

}  // namespace sampan::models

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/models/simnet/impl/anyq_config.ipp>
#endif

#include <sampan/core/end_header.inc>
