// Matches a checkpoint to objects, and loads them all or none.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <sampan/io/checkpoint/file.hpp>
#include <sampan/io/checkpoint/objects.hpp>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::checkpoint {

/// Making one changes nothing, and throws a list of all that does not fit. The contents must outlive it.
class Load {
 public:
  using Take = std::function<void(std::size_t offset, std::span<const std::byte> piece)>;
  /// Gives `take` a tensor's bytes in pieces, as File::read does.
  using Read = std::function<void(const std::string& name, const Scratch<std::byte>& buffer, const Take& take)>;

  Load(const Contents& contents, const std::vector<Object<StateReader>>& objects, const Trainer& trainer = {});

  /// The trainer's own, if the file has one.
  std::optional<std::int64_t> step() const { return share_.step(); }

  /// What `apply` will read, by the names in the file.
  std::set<std::string> tensors() const;

  /// The file must have been verified.
  void apply(const File& file) const;

  void apply(const Read& read) const;

 private:
  void fault(const std::string& object, const std::string& what);
  void ask(const Object<StateReader>& object);
  void check_ties();

  /// A device takes only consecutive bytes, so its tensor is put in order on the host.
  static bool needs_staging(const SavedArray& target);

  static void fill(const Read& read, const std::string& name, const SavedArray& target,
                   const Scratch<std::byte>& buffer, const Scratch<std::byte>& staging);

  const Contents& contents_;
  Share share_;
  std::string faults_;
  std::vector<std::pair<std::string, SavedArray>> targets_;
  std::vector<std::function<void()>> commits_;
};

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/load.ipp>
#endif
