// What the example runs on when it is given nothing: queries and titles that say the same in other words.
#pragma once

#include <array>
#include <filesystem>
#include <sampan/data/samplers.hpp>
#include <sampan/io/files/atomic_file.hpp>
#include <span>
#include <string>
#include <string_view>

namespace simnet {

inline constexpr std::string_view demo_folder = "simnet_demo";
inline constexpr std::string_view demo_query = "fix cheap car";

/// A query has a word from the first column of each table, and its titles have those from the second.
class Paraphrases {
 public:
  /// Each line has a title for its query, and one that differs from that in a word.
  std::string triples(int count) {
    std::string lines;
    while (count-- > 0) {
      const Meaning meaning = draw();
      lines += phrase(meaning, 0) + '\t' + phrase(meaning, 1) + '\t' + phrase(near(meaning), 1) + '\n';
    }
    return lines;
  }

  /// Each query has one title and four others.
  std::string ranked(int queries) {
    std::string lines;
    for (int query = 0; query < queries; ++query) {
      const Meaning meaning = draw();
      for (int title = 0; title < 5; ++title) {
        lines += std::to_string(query) + (title == 0 ? "\t1\t" : "\t0\t") + phrase(meaning, 0) + '\t' +
                 phrase(title == 0 ? meaning : near(meaning), 1) + '\n';
      }
    }
    return lines;
  }

 private:
  using Meaning = std::array<sampan::Index, 3>;
  static constexpr sampan::Index choices = 8;
  static constexpr std::array<std::array<std::string_view, 2 * choices>, 3> words{
      {{"buy", "purchase", "fix", "repair", "rent", "hire", "clean", "wash", "find", "locate", "ship", "deliver",
        "pick", "choose", "swap", "exchange"},
       {"cheap", "inexpensive", "big", "large", "small", "little", "fast", "quick", "old", "vintage", "quiet", "silent",
        "used", "secondhand", "sturdy", "robust"},
       {"car", "automobile", "sofa", "couch", "bike", "bicycle", "phone", "handset", "rug", "carpet", "laptop",
        "notebook", "fridge", "refrigerator", "tv", "television"}}};

  sampan::Index below(sampan::Index limit) { return sampan::data::Shuffle{limit}.order({0, drawn_++}).indices[0]; }
  Meaning draw() { return {below(choices), below(choices), below(choices)}; }

  Meaning near(Meaning meaning) {
    sampan::Index& changed = meaning[below(3)];
    changed = (changed + 1 + below(choices - 1)) % choices;
    return meaning;
  }

  static std::string phrase(const Meaning& meaning, int column) {
    std::string joined;
    for (std::size_t part = 0; part < meaning.size(); ++part) {
      joined.append(part > 0 ? " " : "").append(words[part][2 * meaning[part] + column]);
    }
    return joined;
  }

  sampan::Index drawn_ = 0;
};

/// Writes those of the demo's files that are missing, so that one that has been edited stays. Returns the config's
/// path.
inline std::filesystem::path write_demo_files() {
  const std::filesystem::path folder = demo_folder;
  const auto write = [&](const char* name, const std::string& content) {
    if (exists(folder / name)) return;
    sampan::io::AtomicFile file(folder / name);
    file.write(std::as_bytes(std::span(content)));
    file.commit();
  };
  Paraphrases source;
  write("train.tsv", source.triples(4000));
  write("test.tsv", source.ranked(200));
  write("titles.txt",
        "purchase inexpensive automobile\nrepair vintage couch\nrepair inexpensive automobile\n"
        "wash large carpet\nrepair inexpensive bicycle\n");
  write("config.json", R"({
  "net": {"module_name": "bow", "emb_dim": 64, "bow_dim": 64},
  "loss": {"module_name": "hinge_loss", "margin": 0.1},
  "optimizer": {"class_name": "AdamOptimizer", "learning_rate": 0.001},
  "vocabulary": {"min_count": 1},
  "task_mode": "pairwise",
  "train_file_path": "simnet_demo/train.tsv",
  "test_file_path": "simnet_demo/test.tsv",
  "result_file_path": "simnet_demo/result.tsv",
  "model_path": "simnet_demo/models",
  "epoch_num": 5,
  "batch_size": 64
}
)");
  return folder / "config.json";
}

}  // namespace simnet
