// What a checkpoint holds, less its tensors' elements, and which of that belongs to one trainer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <sampan/io/checkpoint/format.hpp>
#include <sampan/io/files/printable.hpp>
#include <sampan/tensor/state_origin.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail::checkpoint {

struct Contents {
  std::string source;  ///< the file's name, for messages
  /// In the order in which they were saved.
  std::vector<std::string> names;
  /// Those, and `job_name` if a job has saved it.
  std::map<std::string, StateLoad> objects;
  /// By the tensors' names in the file.
  std::map<std::string, std::string> checksums;

  template <class... Pieces>
  [[noreturn]] void damaged(const Pieces&... pieces) const {
    fail<IoError>(source, ": the checkpoint is damaged: ", text(pieces...));
  }

  /// The object names that `list`, the value of `key`, joins with commas.
  std::vector<std::string> names_in(std::string_view key, std::string_view list) const;
};

/// Who loads.
struct Trainer {
  Index rank = 0;
  Index trainers = 1;
};

/// One trainer's objects. A process on its own, and a trainer that the file lacks, get those of the file's writer.
class Share {
 public:
  Share(const Contents& contents, const Trainer& trainer);

  const std::vector<std::string>& names() const { return names_; }
  /// Null if there is no such object.
  const StateLoad* find(const std::string& object) const;
  /// The file's name for the tensor "OBJECT/NAME".
  std::string place_of(const std::string& tensor) const;
  /// That of the trainer whose objects these are. Empty if the file is not from a job.
  std::optional<std::int64_t> step() const { return step_; }

 private:
  template <class T>
  T require(const std::string& name) const {
    const auto found = job_->values.find(name);
    const T* const value = found == job_->values.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) contents_.damaged("its job lacks ", in_quotes(name));
    return *value;
  }

  template <class Map, class Use>
  static void for_each_under(const Map& map, const std::string& prefix, const Use& use) {
    for (auto entry = map.lower_bound(prefix); entry != map.end() && entry->first.starts_with(prefix); ++entry) {
      use(entry->first.substr(prefix.size()), entry->second);
    }
  }

  /// The writer is the trainer that has a step and no objects of its own.
  std::optional<std::int64_t> writers_step() const;

  void take_own(const std::string& prefix);
  StateLoad own_object(const std::string& prefix, const std::string& object);

  const Contents& contents_;
  const StateLoad* job_ = nullptr;
  std::vector<std::string> names_;
  std::map<std::string, StateLoad> objects_;
  std::map<std::string, std::string> places_;
  std::optional<std::int64_t> step_;
};

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/contents.ipp>
#endif
