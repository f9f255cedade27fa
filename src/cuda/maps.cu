// The element-wise kernels: those that the headers mark, and those that are listed here.
#define SAMPAN_GPU_MAP(C, inputs, ...) SAMPAN_GPU_PROBLEM(::sampan::detail::UntypedMap<C, __VA_ARGS__, inputs>)

#include <sampan/engine/cuda/map.cuh>

#include "instantiate.cuh"

// After the definitions above, which their marks need.
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/synchronized_batch_norm.hpp>
#include <sampan/engine/functors/ssd_loss.hpp>
#include <sampan/sampan.hpp>

namespace sampan::detail {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define SAMPAN_MAPS_OF_ANY_NUMBER(C)              \
  SAMPAN_GPU_MAP(C, 0, functor::Constant<C>);     \
  SAMPAN_GPU_MAP(C, 1, functor::Identity);        \
  SAMPAN_GPU_MAP(C, 1, functor::Affine<C>);       \
  SAMPAN_GPU_MAP(C, 2, functor::Add);             \
  SAMPAN_GPU_MAP(C, 2, functor::Subtract);        \
  SAMPAN_GPU_MAP(C, 2, functor::Multiply);        \
  SAMPAN_GPU_MAP(C, 2, functor::Less);            \
  SAMPAN_GPU_MAP(C, 2, functor::LessEqual);       \
  SAMPAN_GPU_MAP(C, 2, functor::Equality<true>);  \
  SAMPAN_GPU_MAP(C, 2, functor::Equality<false>); \
  SAMPAN_GPU_MAP(C, 3, functor::Select)
SAMPAN_EACH_REAL(SAMPAN_MAPS_OF_ANY_NUMBER);
SAMPAN_MAPS_OF_ANY_NUMBER(std::int64_t);

#define SAMPAN_MAPS_OF_REALS(C)                    \
  SAMPAN_GPU_MAP(C, 1, InverseLength);             \
  SAMPAN_GPU_MAP(C, 1, ExampleFactor);             \
  SAMPAN_GPU_MAP(C, 2, functor::FactorBackward);   \
  SAMPAN_GPU_MAP(C, 2, functor::DivideOrZero);     \
  SAMPAN_GPU_MAP(C, 2, functor::KeepWhere<true>);  \
  SAMPAN_GPU_MAP(C, 2, functor::KeepWhere<false>); \
  SAMPAN_GPU_MAP(C, 2, functor::PerPositive);      \
  SAMPAN_GPU_MAP(C, 2, FoldedScale);               \
  SAMPAN_GPU_MAP(C, 2, MoveToward<C>);             \
  SAMPAN_GPU_MAP(C, 2, ScaledDifference<C>);       \
  SAMPAN_GPU_MAP(C, 3, AddWeighted);               \
  SAMPAN_GPU_MAP(C, 3, AddScaledTerm);             \
  SAMPAN_GPU_MAP(C, 4, FoldedShift);               \
  SAMPAN_GPU_MAP(C, 4, NormalizeBackward);         \
  SAMPAN_GPU_MAP(C, 5, WithoutStatistics)
SAMPAN_EACH_REAL(SAMPAN_MAPS_OF_REALS);

SAMPAN_GPU_MAP(std::int64_t, 1, RowOrFirst);
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace sampan::detail
