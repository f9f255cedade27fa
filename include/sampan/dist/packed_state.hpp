// Saved state as bytes, on its way between the trainers of a job. No file holds this form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <sampan/core/host_elements.hpp>
#include <sampan/dist/job_error.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace sampan::detail {

class StatePacker {
 public:
  void integer(std::int64_t value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void text(std::string_view value);
  void value(const SavedValue& saved);
  void values(const std::map<std::string, SavedValue>& all);
  void layout(const StateLoad::Stored& stored);

  /// The arrays go with their axes in the file's order.
  void state(const SavedState& saved);

  std::string take() { return std::move(bytes_); }

 private:
  static Array ordered(const Array& strided);

  std::string bytes_;
};

/// Reads what a StatePacker has written, in the same order, and throws a JobError at anything else.
class StateUnpacker {
 public:
  /// `bytes` must outlive it.
  explicit StateUnpacker(std::string_view bytes) : rest_(bytes) {}

  std::int64_t integer() { return number<std::int64_t>(); }
  std::string_view text();
  SavedValue value();
  std::map<std::string, SavedValue> values();
  StateLoad::Stored layout();

  /// With its arrays on the host.
  SavedState state();

  std::string_view rest() const { return rest_; }

 private:
  [[noreturn]] static void refuse();
  std::string_view take(std::size_t count);

  template <class T>
  T number() {
    T read{};
    std::memcpy(&read, take(sizeof read).data(), sizeof read);
    return read;
  }

  std::int64_t below(std::int64_t limit);

  std::string_view rest_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/packed_state.ipp>
#endif
