// What metrics take, and how they read it.
#pragma once

#include <cmath>
#include <limits>
#include <ranges>
#include <sampan/tensor/saved_state.hpp>
#include <sampan/tensor/tensor.hpp>
#include <string>
#include <vector>

namespace sampan {
namespace metrics {

/// A tensor on any device, or a range of numbers. Its first axis counts samples.
template <class X>
concept Observed = AnyTensor<X> || (std::ranges::input_range<X> && Number<std::ranges::range_value_t<X>>);

}  // namespace metrics

namespace detail {

inline constexpr double undefined_metric = std::numeric_limits<double>::quiet_NaN();

/// On the host, without the rows of fillers.
struct Observations {
  template <metrics::Observed X>
  Observations(const char* metric, const X& given, Index fillers) {
    if constexpr (AnyTensor<X>) {
      static_assert(X::rank > 0, "a metric needs a tensor whose first axis counts the samples");
      for (const auto value : given.to_vector()) values.push_back(convert<double>(static_cast<ElementOf<X>>(value)));
      dims = given.dims();
    } else {
      for (const auto value : given) values.push_back(static_cast<double>(value));
      dims = {values.size()};
    }
    if (fillers < 0 || fillers > dims[0])
      fail<ValueError>(metric, ": ", dims[0], " samples cannot have ", fillers, " fillers");
    dims[0] -= fillers;
    values.resize(static_cast<std::size_t>(dims.product()));
  }

  /// [n] and [n, 1] are the same thing.
  Dims squeezed() const { return dims.rank() > 1 && dims.back() == 1 ? dims.without(dims.rank() - 1) : dims; }

  void require_like(const char* metric, const Observations& other) const;
  void refuse_nan(const char* metric) const;

  Dims dims;
  std::vector<double> values;
};

template <Element T>
void save_list(StateWriter& writer, const std::string& name, const std::vector<T>& list) {
  writer.array(name, Array::from_host(Cpu::memory(), dtype_of<T>, Dims{std::ssize(list)}, list.data()));
}

/// What save_list has written. Its elements are there once the reader commits.
template <Element T>
class LoadedList {
 public:
  LoadedList(StateReader& reader, const std::string& name)
      : array_(Cpu::memory(), dtype_of<T>, {reader.dims(name).product()}) {
    reader.array(name, array_);
  }

  Index size() const { return array_.size(); }
  std::vector<T> elements() const { return {array_.data<T>(), array_.data<T>() + size()}; }

 private:
  Array array_;
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/metrics/impl/observations.ipp>
#endif
