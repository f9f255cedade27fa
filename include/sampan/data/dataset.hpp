// What a data set is, and how its failures are reported.
#pragma once

#include <concepts>
#include <exception>
#include <sampan/core/error.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace data {

/// Anything with `size()` and `operator[]`. With workers, `operator[]` is called from several threads at once.
///
/// A sample is one field, or a tuple, pair or struct of fields. A plain struct can have eight, and no C array;
/// SAMPAN_MEMBERS lists any others. In a batch, the fields become:
///
/// - a tensor on the CPU, a number, or an array of numbers: a tensor with a first axis for the samples. An integer that
///   is no element type, such as std::size_t, becomes std::int64_t;
/// - a vector or span of numbers or of arrays, or a Sequence: a Ragged;
/// - a Padded: a tensor of [batch, length, ...], by default padded with 0 to the batch's longest;
/// - a string: a std::vector of strings, on the host.
template <class D>
concept Dataset = requires(D& dataset) {
  { dataset.size() } -> std::integral;
  dataset[dataset.size()];
};

/// A data set that makes whole batches itself: `gather(indices)` returns a tensor, or a tuple of them, with a row for
/// each index. The loader then calls that, and not `operator[]`.
template <class D>
concept GatheringDataset =
    Dataset<D> && requires(D& dataset, std::span<const Index> indices) { dataset.gather(indices); };

/// Samples that can be read only in order. `open()` starts from the beginning, and gives a reader whose `next()`
/// returns a std::optional record. Every pass must give the same records. If the stream has `decode(record)`, workers
/// call that to make the sample; if it has `size()`, the loader need not count the records.
template <class S>
concept Stream = requires(S& stream) { stream.open().next().has_value(); };

/// A data set's `operator[]` threw.
class SAMPAN_VISIBLE SampleError : public Error {
 public:
  SampleError(Index index, const std::string& reason, std::exception_ptr cause, const char* caller = "DataLoader");

  /// The sample's index in the data set.
  Index index() const { return index_; }
  /// What was thrown.
  const std::exception_ptr& cause() const { return cause_; }

 private:
  Index index_;
  std::exception_ptr cause_;
};

}  // namespace data

namespace detail {

/// Throws the exception being handled anew, naming the sample.
[[noreturn]] void blame_sample(const char* caller, Index index);

/// The result may be a reference into the data set.
template <data::Dataset D>
decltype(auto) sample_at(D& dataset, Index index) {
  const auto place = static_cast<decltype(dataset.size())>(index);
  if constexpr (std::same_as<decltype(dataset[place]), std::vector<bool>::reference>) {
    return static_cast<bool>(dataset[place]);
  } else {
    return dataset[place];
  }
}

void check_sample(const char* dataset, Index index, Index size);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/dataset.ipp>
#endif
