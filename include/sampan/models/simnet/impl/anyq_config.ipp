// The bodies of models/simnet/anyq_config.hpp.
#pragma once

#include <sampan/models/simnet/anyq_config.hpp>

namespace sampan::models {

SAMPAN_BODY text::PairLabels AnyQConfig::find_labels() const {
  text::PairLabels labels = text::find_labels(train_file, train_options());
  const Index found = std::ssize(labels.names);
  if (train_options().kind == text::PairKind::labeled && (found == 1 || (states_classes && found > net.classes))) {
    detail::fail<IoError>(detail::display_name(train_file), ": its labels are ",
                          detail::printable(detail::JsonConfig::Json(labels.names).dump()), ", but ",
                          found == 1 ? "it needs two or more" : detail::text("n_class is ", net.classes));
  }
  return labels;
}

SAMPAN_BODY void AnyQConfig::use_labels(const text::PairLabels& labels) {
  loss.regression = labels.scores;
  if (labels.names.empty()) return;
  label_names = labels.names;
  if (train_options().kind == text::PairKind::labeled) net.classes = std::ssize(label_names);
}

SAMPAN_BODY text::PairFileOptions AnyQConfig::train_options() const {
  using enum text::PairKind;
  const text::PairKind of_mode = net.mode == SimNetMode::pointwise ? labeled : in_batch_negatives ? positives : triples;
  return {loss.regression ? scored : of_mode,
          net.classes,
          skip_bad_lines,
          train_columns,
          header,
          {},
          label_names,
          encoding};
}

SAMPAN_BODY text::PairFileOptions AnyQConfig::test_options() const {
  text::PairFileOptions options = train_options();
  options.kind = options.kind == text::PairKind::labeled ? text::PairKind::maybe_labeled : text::PairKind::maybe_scored;
  options.columns = test_columns;
  return options;
}

SAMPAN_BODY text::Vocabulary AnyQConfig::make_vocabulary() const {
  if (!vocabulary) return text::Vocabulary::of_ids(net.vocabulary_size);
  if (!vocabulary->path.empty())
    return text::read_vocabulary(vocabulary->path, vocabulary->tokens, vocabulary->encoding);
  if (vocabulary->hash_size > 0) return text::Vocabulary::hashed(vocabulary->hash_size, vocabulary->tokens);
  return text::build_vocabulary(train_file, train_options(), vocabulary->limits, vocabulary->tokens);
}

}  // namespace sampan::models

namespace sampan::detail {

/// AnyQ names a part twice, by its module and by its class. One will do, and two must agree.
inline std::size_t named_part(const JsonConfig& part, JsonConfig::Names modules, JsonConfig::Names classes) {
  if (!part.has("module_name")) return part.choice("class_name", classes);
  const std::size_t place = part.choice("module_name", modules);
  if (part.has("class_name") && part.choice("class_name", classes) != place) {
    part.refuse("class_name", "must be ", classes.begin()[place], ", to go with the module ", modules.begin()[place]);
  }
  return place;
}

inline models::SimNetOptions read_anyq_net(const JsonConfig& top) {
  using enum models::SimNetKind;
  const JsonConfig net = top.child("net");
  net.allow_only({"module_name", "class_name", "emb_dim", "embedding_dim", "bow_dim", "hidden_dim", "hidden_size",
                  "filter_size", "num_filters", "gru_dim", "lstm_dim", "window_size_left", "window_size_right",
                  "dpool_size_left", "dpool_size_right", "head_relu"});
  const auto size = [](const JsonConfig& part, const std::string& key, Index fallback) {
    return part.whole(key, 1, fallback, Index{1} << 20);
  };
  models::SimNetOptions o;
  o.kind = static_cast<models::SimNetKind>(
      named_part(net, {"bow", "cnn", "gru", "lstm", "mm_dnn"}, {"BOW", "CNN", "GRU", "LSTM", "MMDNN"}));
  o.mode = static_cast<models::SimNetMode>(top.choice("task_mode", {"pairwise", "pointwise"}));
  o.embedding = size(net, "emb_dim", size(net, "embedding_dim", o.embedding));
  o.hidden = size(net, "hidden_dim", size(net, "hidden_size", o.hidden));
  if (o.kind == bow) o.hidden = size(net, "bow_dim", o.hidden);
  o.recurrent = size(net, o.kind == gru ? "gru_dim" : "lstm_dim", o.recurrent);
  o.filters = size(net, "num_filters", o.filters);
  o.window = size(net, "filter_size", o.window);
  o.head_relu = net.flag("head_relu", o.head_relu);
  if (o.mode == models::SimNetMode::pointwise) o.classes = top.whole("n_class", 1, o.classes, Index{1} << 20);
  for (const auto& [side, axis] : {std::pair("left", &o.left), std::pair("right", &o.right)}) {
    axis->window = size(net, text("window_size_", side), axis->window);
    axis->cells = size(net, text("dpool_size_", side), axis->cells);
    const Index padded = size(top, text("max_len_", side), 32);
    if (!top.flag("match_mask", true)) axis->min_length = padded;
  }
  return o;
}

inline void read_anyq_loss(const JsonConfig& loss, models::AnyQConfig& config) {
  loss.allow_only({"module_name", "class_name", "margin", "in_batch_negatives"});
  const std::size_t kind = named_part(loss, {"hinge_loss", "log_loss", "softmax_cross_entropy_loss", "mse_loss"},
                                      {"HingeLoss", "LogLoss", "SoftmaxCrossEntropyLoss", "MSELoss"});
  const bool pairwise = config.net.mode == models::SimNetMode::pairwise;
  const bool is_regression = kind == 3;
  if (!is_regression && pairwise != (kind < 2)) {
    loss.refuse(loss.has("class_name") ? "class_name" : "module_name", "does not suit the task_mode, which needs ",
                pairwise ? "HingeLoss, LogLoss or MSELoss" : "SoftmaxCrossEntropyLoss or MSELoss");
  }
  config.loss = {kind == 1 ? models::PairwiseLoss::sigmoid : models::PairwiseLoss::hinge, loss.real("margin", 0.1)};
  if (is_regression) config.loss.regression.emplace();
  if (is_regression && !pairwise) config.net.classes = 1;
  config.in_batch_negatives = loss.flag("in_batch_negatives", false);
  if (config.in_batch_negatives && (!pairwise || is_regression || config.net.kind == models::SimNetKind::mm_dnn)) {
    loss.refuse("in_batch_negatives", "needs HingeLoss or LogLoss, and a network other than MM-DNN");
  }
}

inline std::variant<optim::Sgd, optim::Adam> read_anyq_optimizer(const JsonConfig& given) {
  given.allow_only({"class_name", "learning_rate", "beta1", "beta2", "epsilon", "lazy_mode"});
  const double lr = given.real("learning_rate");
  if (given.choice("class_name", {"SGDOptimizer", "AdamOptimizer"}) == 0) return optim::Sgd{.lr = lr};
  const optim::Adam usual;
  if (given.real("epsilon", usual.epsilon) == 0) given.refuse("epsilon", "must be positive");
  return optim::Adam{lr, given.real("beta1", usual.beta1, 1), given.real("beta2", usual.beta2, 1),
                     given.real("epsilon", usual.epsilon), given.flag("lazy_mode", false)};
}

inline std::string stated_encoding(const JsonConfig& given) {
  return given.has("encoding") ? given.string("encoding") : "UTF-8";
}

inline models::VocabularySource read_anyq_vocabulary(const JsonConfig& given) {
  given.allow_only(
      {"path", "hash_size", "min_count", "max_size", "lowercase", "characters", "keep_unknown", "encoding"});
  const bool builds = given.has("min_count") || given.has("max_size");
  if (given.has("path") ? given.has("hash_size") || builds : given.has("hash_size") && builds) {
    given.refuse(given.has("path") ? "path" : "hash_size",
                 "leaves no use for another of path, hash_size, min_count and max_size");
  }
  if (given.has("encoding") && !given.has("path"))
    given.refuse("encoding", "is that of a vocabulary file; state that of the pair files beside train_file_path");
  constexpr Index largest = sampan::text::Vocabulary::largest;
  return {given.has("path") ? given.path("path") : "",
          given.whole("hash_size", 2, 0, largest),
          {given.whole("min_count", 1, 1), given.whole("max_size", 2, largest, largest)},
          {given.flag("lowercase", false), given.flag("characters", false), given.flag("keep_unknown", false)},
          stated_encoding(given)};
}

}  // namespace sampan::detail

namespace sampan::models {

SAMPAN_BODY AnyQConfig read_anyq_config(const std::filesystem::path& path) {
  const auto top = detail::JsonConfig::read(path);
  top.allow_only({"net",
                  "loss",
                  "optimizer",
                  "dict_size",
                  "task_mode",
                  "train_file_path",
                  "test_file_path",
                  "result_file_path",
                  "epoch_num",
                  "batch_size",
                  "model_path",
                  "use_epoch",
                  "num_threads",
                  "use_cuda",
                  "max_len_left",
                  "max_len_right",
                  "n_class",
                  "match_mask",
                  "vocabulary",
                  "shuffle",
                  "stream_buffer",
                  "skip_bad_lines",
                  "columns",
                  "header",
                  "labels",
                  "encoding"});
  const auto path_if_any = [&](const std::string& key) {
    return top.has(key) ? top.path(key) : std::filesystem::path();
  };
  AnyQConfig config{.net = detail::read_anyq_net(top),
                    .optimizer = detail::read_anyq_optimizer(top.child("optimizer")),
                    .train_file = path_if_any("train_file_path"),
                    .test_file = path_if_any("test_file_path"),
                    .result_file = path_if_any("result_file_path"),
                    .model_folder = top.path("model_path"),
                    .epochs = top.whole("epoch_num", 1, {}, Index{1} << 20),
                    .batch_size = top.whole("batch_size", 1, {}, Index{1} << 30),
                    .shuffle = top.flag("shuffle", true),
                    .stream_buffer = top.whole("stream_buffer", 0, 0),
                    .skip_bad_lines = top.flag("skip_bad_lines", false)};
  detail::read_anyq_loss(top.child("loss"), config);
  if (config.net.classes < 2 && !config.loss.regression) top.refuse("n_class", "must be 2 or more, but for MSELoss");
  config.states_classes = top.has("n_class");
  config.label_names = top.strings("labels");
  config.encoding = detail::stated_encoding(top);
  config.use_epoch = top.whole("use_epoch", 0, config.epochs - 1);
  config.states_use_epoch = top.has("use_epoch");
  if (top.has("use_cuda")) config.use_cuda = top.flag("use_cuda", false);
  if (top.has("header")) config.header = top.flag("header", false);
  if (top.has("columns")) {
    const detail::JsonConfig columns = top.child("columns");
    columns.allow_only({"train", "test"});
    for (const auto& [file, list] :
         {std::pair("train", &config.train_columns), std::pair("test", &config.test_columns)}) {
      for (const std::size_t role :
           columns.choices(file, {"query", "title", "negative", "label", "query_id", "ignored", "score"})) {
        list->push_back(static_cast<text::PairColumn>(role));
      }
    }
  }
  if (top.has("vocabulary")) {
    config.vocabulary = detail::read_anyq_vocabulary(top.child("vocabulary"));
  } else {
    config.net.vocabulary_size = top.whole("dict_size", 1, {}, text::Vocabulary::largest);
  }
  return config;
}

}  // namespace sampan::models
