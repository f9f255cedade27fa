// The bodies of data/dataset.hpp.
#pragma once

#include <sampan/data/dataset.hpp>

namespace sampan::data {

SAMPAN_BODY SampleError::SampleError(Index index, const std::string& reason, std::exception_ptr cause,
                                     const char* caller)
    : Error(detail::text(caller, ": sample ", index, ": ", reason)), index_(index), cause_(std::move(cause)) {}

}  // namespace sampan::data

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE void blame_sample(const char* caller, Index index) {
  try {
    throw;
  } catch (const OutOfMemory& error) {
    // It keeps its type, because callers catch it to retry with a smaller batch.
    fail<OutOfMemory>(caller, ": sample ", index, ": ", error.what());
  } catch (const std::exception& error) {
    throw data::SampleError(index, error.what(), std::current_exception(), caller);
  } catch (...) {
    throw data::SampleError(index, "the data set threw something that is not a std::exception",
                            std::current_exception(), caller);
  }
}

SAMPAN_BODY void check_sample(const char* dataset, Index index, Index size) {
  if (index < 0 || index >= size) fail<ValueError>(dataset, ": it has ", size, " samples, and none is ", index);
}

}  // namespace sampan::detail
