// The CPU back end: an overload of `launch` for every problem.
#pragma once

#include <sampan/engine/cpu/attention.hpp>
#include <sampan/engine/cpu/batch_norm.hpp>
#include <sampan/engine/cpu/check_range.hpp>
#include <sampan/engine/cpu/convolution.hpp>
#include <sampan/engine/cpu/cross_entropy.hpp>
#include <sampan/engine/cpu/gemm.hpp>
#include <sampan/engine/cpu/gemm_16_bit.hpp>
#include <sampan/engine/cpu/indexing.hpp>
#include <sampan/engine/cpu/layer_norm.hpp>
#include <sampan/engine/cpu/map.hpp>
#include <sampan/engine/cpu/noise.hpp>
#include <sampan/engine/cpu/pooling.hpp>
#include <sampan/engine/cpu/random.hpp>
#include <sampan/engine/cpu/reduce.hpp>
#include <sampan/engine/cpu/row_wise.hpp>
#include <sampan/engine/cpu/softmax.hpp>
#include <sampan/engine/cpu/top_k.hpp>
#include <sampan/engine/cpu/update.hpp>
#include <sampan/engine/problems.hpp>
