// Attention without dropout as one kernel, which only the CPU has. Elsewhere ops/attention.hpp makes it of products.
#pragma once

#include <sampan/engine/problems/map.hpp>

namespace sampan::detail {

/// No extent is zero.
template <Floating T>
struct AttentionInputs {
  Index batch;
  Index heads;
  Index queries;
  Index keys;
  Index features;
  Index value_features;
  bool causal;
  Compute<T> scale;
  Strided<const T> query;    ///< [batch, heads, queries, features]
  Strided<const T> key;      ///< [batch, heads, keys, features]
  Strided<const T> value;    ///< [batch, heads, keys, value_features]
  Strided<const bool> mask;  ///< [batch, heads, queries, keys], optional
};

template <Floating T>
struct AttentionForward {
  AttentionInputs<T> inputs;
  Strided<T> y;  ///< [batch, heads, queries, value_features]
};

/// Each of the three gradients is optional.
template <Floating T>
struct AttentionBackward {
  AttentionInputs<T> inputs;
  Strided<const T> dy;
  Strided<T> dquery;
  Strided<T> dkey;
  Strided<T> dvalue;
};

}  // namespace sampan::detail
