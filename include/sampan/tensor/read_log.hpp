// What a recomputed function reads besides its inputs and parameters: masks that it captures or builds, and numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <sampan/engine/digest.hpp>
#include <sampan/engine/graph.hpp>
#include <span>
#include <unordered_map>

namespace sampan::detail {

/// Of one run. Only what a recorded operation reads is logged, so a side effect that the second run skips is not.
class ReadLog final : AttributeSink {
 public:
  /// An array that came from outside the function.
  struct Read {
    const char* operation;
    Dims dims;
    std::uint64_t digest = 0;
    /// In place of the digest: the array itself if it is on a GPU, or is an activation, which its graph holds anyway.
    Kept held{};
  };

  /// Says that `array` is checked in another way, and with it whatever is computed from such arrays alone.
  void trust(const Array& array);
  void add(const Record& record, std::span<const Value* const> inputs, const Array& result, bool is_taped);
  /// Drops what only the run itself needed.
  void finish();

  /// A read to which `again` got other elements, or null.
  const Read* first_change(const ReadLog& again) const;
  /// A digest of the attributes of the recorded operations.
  std::uint64_t settings() const { return settings_; }

 private:
  struct Trusted {
    std::weak_ptr<const Storage> storage;  ///< keeps the address from being used again
    std::uint64_t version;
  };

  bool trusts(const Value& input) const;
  SAMPAN_DECL void take(const char* names, std::initializer_list<AttributeValue> values) override;

  std::unordered_map<const Storage*, Trusted> trusted_;
  std::unordered_map<std::size_t, Read> reads_;  ///< by their place among all the inputs of recorded operations
  std::size_t inputs_ = 0;
  std::uint64_t settings_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/read_log.ipp>
#endif
