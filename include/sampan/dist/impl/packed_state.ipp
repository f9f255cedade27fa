// The bodies of dist/packed_state.hpp.
#pragma once

#include <sampan/dist/packed_state.hpp>

namespace sampan::detail {

SAMPAN_BODY void StatePacker::text(std::string_view value) {
  integer(std::ssize(value));
  bytes_ += value;
}

SAMPAN_BODY void StatePacker::value(const SavedValue& saved) {
  integer(static_cast<std::int64_t>(saved.index()));
  if (const auto* const words = std::get_if<std::string>(&saved)) return text(*words);
  if (const auto* const whole = std::get_if<std::int64_t>(&saved)) return integer(*whole);
  bytes_.append(reinterpret_cast<const char*>(&std::get<double>(saved)), sizeof(double));
}

SAMPAN_BODY void StatePacker::values(const std::map<std::string, SavedValue>& all) {
  integer(std::ssize(all));
  for (const auto& [name, saved] : all) {
    text(name);
    value(saved);
  }
}

SAMPAN_BODY void StatePacker::layout(const StateLoad::Stored& stored) {
  integer(static_cast<std::int64_t>(stored.dtype));
  integer(stored.dims.rank());
  for (const Index extent : stored.dims) integer(extent);
}

SAMPAN_BODY void StatePacker::state(const SavedState& saved) {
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

SAMPAN_BODY Array StatePacker::ordered(const Array& strided) {
  if (strided.is_contiguous()) return strided;
  Array dense(Cpu::memory(), strided.dtype(), strided.dims());
  gather_elements(strided, 0, strided.size(), dense.address());
  return dense;
}

SAMPAN_BODY std::string_view StateUnpacker::text() { return take(static_cast<std::size_t>(integer())); }

SAMPAN_BODY SavedValue StateUnpacker::value() {
  const std::int64_t kind = below(std::variant_size_v<SavedValue>);
  if (kind == 0) return std::string(text());
  return kind == 1 ? SavedValue(integer()) : SavedValue(number<double>());
}

SAMPAN_BODY std::map<std::string, SavedValue> StateUnpacker::values() {
  std::map<std::string, SavedValue> all;
  for (std::int64_t left = integer(); left > 0; --left) {
    const std::string name(text());
    all.insert_or_assign(name, value());
  }
  return all;
}

SAMPAN_BODY StateLoad::Stored StateUnpacker::layout() {
  StateLoad::Stored stored{static_cast<DType>(below(static_cast<std::int64_t>(DType::boolean) + 1)), {}};
  for (std::int64_t left = below(max_rank + 1); left > 0; --left) stored.dims.push_back(below(INT64_MAX));
  return stored;
}

SAMPAN_BODY SavedState StateUnpacker::state() {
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

SAMPAN_BODY void StateUnpacker::refuse() { fail<JobError>("another trainer has sent state that cannot be read"); }

SAMPAN_BODY std::string_view StateUnpacker::take(std::size_t count) {
  if (count > rest_.size()) refuse();
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

SAMPAN_BODY std::int64_t StateUnpacker::below(std::int64_t limit) {
  const std::int64_t read = integer();
  if (read < 0 || read >= limit) refuse();
  return read;
}

}  // namespace sampan::detail
