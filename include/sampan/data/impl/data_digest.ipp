// The bodies of data/data_digest.hpp.
#pragma once

#include <cmath>
#include <cstring>
#include <sampan/data/data_digest.hpp>
#include <sampan/data/epoch_plan.hpp>
#include <sampan/data/field_layout.hpp>
#include <string>

namespace sampan::detail {

SAMPAN_BODY bool DataDigest::matches(const DataDigest& other) const {
  return hash_ == other.hash_ && std::abs(sum_ - other.sum_) <= 4e-6 * std::sqrt(squares_);
}

SAMPAN_BODY void DataDigest::save(StateWriter& writer) const {
  writer.integer("data_hash", static_cast<std::int64_t>(hash_));
  writer.real("data_sum", sum_);
}

SAMPAN_BODY std::optional<DataDigest> DataDigest::saved_in(StateReader& reader) {
  if (!reader.has("data_hash")) return std::nullopt;
  DataDigest saved;
  saved.hash_ = static_cast<std::uint64_t>(reader.integer("data_hash"));
  saved.sum_ = reader.real("data_sum");
  return saved;
}

SAMPAN_BODY SAMPAN_NOINLINE void DataDigest::add_array(const Array& array) {
  for (int axis = 0; axis < array.rank(); ++axis) mix_into(hash_, array.dims()[axis]);
  if (array.size() == 0) return;
  const std::size_t width = size_of(array.dtype());
  std::string bytes(static_cast<std::size_t>(array.size()) * width, '\0');
  pack_elements(reinterpret_cast<std::byte*>(bytes.data()), array.data<std::byte>(), array, 0);
  if (array.dtype() != DType::f32 && array.dtype() != DType::f64) return add_bytes(bytes);
  for (std::size_t start = 0; start < bytes.size(); start += width) {
    float narrow = 0;
    double wide = 0;
    std::memcpy(width == sizeof narrow ? static_cast<void*>(&narrow) : &wide, &bytes[start], width);
    add_real(width == sizeof narrow ? narrow : wide);
  }
}

SAMPAN_BODY void DataDigest::add_bytes(std::string_view bytes) {
  mix_into(hash_, std::ssize(bytes));
  for (const char byte : bytes) mix_into(hash_, static_cast<unsigned char>(byte));
  bytes_ += std::ssize(bytes);
}

SAMPAN_BODY void DataDigest::add_real(double value) {
  bytes_ += 4;
  mix_into(hash_, is_finite(value) ? 0 : 1);
  if (!is_finite(value)) return;
  // Through a logarithm, so that one feature in large units cannot hide the others.
  const double term = std::copysign(std::log1p(std::abs(value)), value);
  const double factor = 0.5 + static_cast<double>(hash_ >> 12) * 0x1p-52;
  sum_ += ((hash_ & 1U) != 0 ? factor : -factor) * term;
  squares_ += term * term;
}

}  // namespace sampan::detail
