// What a checkpoint holds of a loader's samples, so that a resume can tell other data of the same size.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <sampan/data/batch.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string_view>
#include <tuple>

namespace sampan::detail {

/// Extents, integers and texts are hashed. Real numbers are summed with random factors and compared with a tolerance,
/// since another processor may round their preprocessing differently.
class DataDigest {
 public:
  template <class... Fields>
  void add(const data::Batch<Fields...>& batch) {
    std::apply([this](const auto&... field) { (this->add_field(field), ...); }, batch.fields());
    ++samples_;
  }

  /// Whether it has seen as many samples as are worth their reading.
  bool is_full() const { return samples_ >= 16384 || bytes_ >= Index{16} << 20; }

  bool matches(const DataDigest& other) const;

  void save(StateWriter& writer) const;
  /// Empty if the file has none.
  static std::optional<DataDigest> saved_in(StateReader& reader);

 private:
  template <class F>
  void add_field(const F& field) {
    if constexpr (AnyTensor<F>) {
      add_array(value_of(field).array);
    } else if constexpr (AnyRagged<F>) {
      add_field(field.values());
    } else if constexpr (std::convertible_to<const typename F::value_type&, std::string_view>) {
      for (const std::string_view item : field) add_bytes(item);
    } else if constexpr (Number<typename F::value_type>) {
      for (const auto item : field) add_real(static_cast<double>(item));
    }
  }

  void add_array(const Array& array);
  void add_bytes(std::string_view bytes);
  void add_real(double value);

  std::uint64_t hash_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  Index samples_ = 0;
  Index bytes_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/data_digest.ipp>
#endif
