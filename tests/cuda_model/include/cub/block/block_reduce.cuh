// Stands in for CUB's header of this name.
#pragma once

#include <cub/model_of_threads.hpp>

namespace cub {

template <class T, int Threads>
using BlockReduce =
    sampan::test::cuda_model::Reduction<T, Threads, sizeof(T) * (Threads / sampan::test::cuda_model::warp_size + 1)>;

}  // namespace cub
