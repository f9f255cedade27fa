// The exception of training across processes.
#pragma once

#include <sampan/core/error.hpp>

namespace sampan {

/// Another process of the job has died, stalled, never come or been refused, or has refused this one.
struct SAMPAN_VISIBLE JobError : Error {
  using Error::Error;
};

}  // namespace sampan
