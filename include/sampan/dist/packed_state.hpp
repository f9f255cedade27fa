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
  void text(std::string_view value) {
    integer(std::ssize(value));
    bytes_ += value;
  }

  void value(const SavedValue& saved) {
    integer(static_cast<std::int64_t>(saved.index()));
    if (const auto* const words = std::get_if<std::string>(&saved)) return text(*words);
    if (const auto* const whole = std::get_if<std::int64_t>(&saved)) return integer(*whole);
    bytes_.append(reinterpret_cast<const char*>(&std::get<double>(saved)), sizeof(double));
  }
  void values(const std::map<std::string, SavedValue>& all) {
    integer(std::ssize(all));
    for (const auto& [name, saved] : all) {
      text(name);
      value(saved);
    }
  }

  void layout(const StateLoad::Stored& stored) {
    integer(static_cast<std::int64_t>(stored.dtype));
    integer(stored.dims.rank());
    for (const Index extent : stored.dims) integer(extent);
  }

  /// The arrays go with their axes in the file's order.
  void state(const SavedState& saved) {
    values(saved.values);
    integer(std::ssize(saved.arrays));
    for (const auto& [name, entry] : saved.arrays) {
      text(name);
      layout({entry.array.dtype(), entry.file_dims()});
      const Array on_host = entry.array.memory().is_host() ? entry.array : entry.array.copied_to(Cpu::memory());
      const Array in_order = ordered(on_host.permuted(entry.file_axes));
      text({in_order.data<char>(), in_order.bytes()});
    }
  }

  std::string take() { return std::move(bytes_); }

 private:
  static Array ordered(const Array& strided) {
    if (strided.is_contiguous()) return strided;
    Array dense(Cpu::memory(), strided.dtype(), strided.dims());
    gather_elements(strided, 0, strided.size(), dense.address());
    return dense;
  }

  std::string bytes_;
};

/// Reads what a StatePacker has written, in the same order, and throws a JobError at anything else.
class StateUnpacker {
 public:
  /// `bytes` must outlive it.
  explicit StateUnpacker(std::string_view bytes) : rest_(bytes) {}

  std::int64_t integer() { return number<std::int64_t>(); }
  std::string_view text() { return take(static_cast<std::size_t>(integer())); }

  SavedValue value() {
    const std::int64_t kind = below(std::variant_size_v<SavedValue>);
    if (kind == 0) return std::string(text());
    return kind == 1 ? SavedValue(integer()) : SavedValue(number<double>());
  }
  std::map<std::string, SavedValue> values() {
    std::map<std::string, SavedValue> all;
    for (std::int64_t left = integer(); left > 0; --left) {
      const std::string name(text());
      all.insert_or_assign(name, value());
    }
    return all;
  }

  StateLoad::Stored layout() {
    StateLoad::Stored stored{static_cast<DType>(below(static_cast<std::int64_t>(DType::boolean) + 1)), {}};
    for (std::int64_t left = below(max_rank + 1); left > 0; --left) stored.dims.push_back(below(INT64_MAX));
    return stored;
  }

  /// With its arrays on the host.
  SavedState state() {
    SavedState saved{values(), {}};
    for (std::int64_t left = integer(); left > 0; --left) {
      const std::string name(text());
      const auto [dtype, dims] = layout();
      const std::string_view elements = text();
      const std::size_t width = size_of(dtype);
      if (elements.size() % width != 0 || static_cast<Index>(elements.size() / width) != checked_size(dims)) refuse();
      saved.arrays.emplace(name, SavedArray(name, Array::from_host(Cpu::memory(), dtype, dims, elements.data()), {}));
    }
    return saved;
  }

  std::string_view rest() const { return rest_; }

 private:
  [[noreturn]] static void refuse() { fail<JobError>("another trainer has sent state that cannot be read"); }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) refuse();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T number() {
    T read{};
    std::memcpy(&read, take(sizeof read).data(), sizeof read);
    return read;
  }

  std::int64_t below(std::int64_t limit) {
    const std::int64_t read = integer();
    if (read < 0 || read >= limit) refuse();
    return read;
  }

  std::string_view rest_;
};

}  // namespace sampan::detail
