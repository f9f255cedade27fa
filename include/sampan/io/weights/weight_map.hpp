// Rules that turn the tensors of someone else's file into those that a model has.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <sampan/core/wildcards.hpp>
#include <sampan/io/weights/safetensors_reader.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// A tensor of a file, or one made from such. Nothing is read until `read` is called.
struct MappedTensor {
  io::TensorInfo info;  ///< of which the name, the type and the extents count
  /// In host memory, with any strides.
  std::function<Array(DType, Memory&)> read;
  std::string origin;  ///< its name in the file, or that of its first part
  bool is_ignored = false;
};
using MappedTensors = std::vector<MappedTensor>;

/// With a `prefix`, those that have it and no further slash, named without it. The reader must outlive them.
MappedTensors tensors_of(const io::SafetensorsReader& reader, const std::string& prefix = {});

/// `array` itself, if it is contiguous.
Array dense_on_host(const Array& array, Memory& host);

struct WeightMapAccess;

}  // namespace detail

namespace io {

/// Rules for `load_weights`, applied in order, each to the names that the earlier ones have left. In a name, * stands
/// for any text, and the n-th * of a new name repeats what the n-th of the old one matched.
class WeightMap {
 public:
  /// As in `rename("transformer.h.*.ln_1.*", "blocks.*.norm1.*")`. Tensors that end with the same name are taken for
  /// tied: any one of them is enough, and several must hold the same values.
  WeightMap& rename(const std::string& from, const std::string& to);

  /// Leaves out tensors that the model has no use for. The report lists them as `ignored`. Do not ignore the second
  /// name of a tied tensor: rename it to the first, so that the two are compared.
  WeightMap& ignore(const std::string& pattern);

  /// Swaps the axes of matrices. The pattern must match something, since a square one would load unnoticed.
  WeightMap& transpose(const std::string& pattern) { return permute(pattern, {1, 0}); }

  /// Axis i becomes what axis `axes[i]` was. The aim is PyTorch's layout, which is that of Sampan's files.
  WeightMap& permute(const std::string& pattern, const Dims& axes);

  /// Cuts an axis into equal parts: `split("*.qkv.weight", 0, {"*.q.weight", "*.k.weight", "*.v.weight"})`.
  WeightMap& split(const std::string& from, int axis, const std::vector<std::string>& to);

  /// The reverse of `split`, for parts of any extents along `axis`.
  WeightMap& join(const std::vector<std::string>& from, int axis, const std::string& to);

 private:
  using Tensor = detail::MappedTensor;
  using Tensors = detail::MappedTensors;
  using Wildcards = std::vector<std::string>;
  using File = detail::ByteSource;

  static void check_axis(const char* rule, int axis);

  WeightMap& replace(const std::string& pattern, bool must_match,
                     const std::function<Tensors(const Tensor&, const Wildcards&, const File&)>& by);

  std::vector<std::function<Tensors(Tensors, const File&)>> rules_;

  friend detail::WeightMapAccess;
};

}  // namespace io

namespace detail {

struct WeightMapAccess {
  /// Adds the names of the tensors that it leaves out to `ignored`.
  static MappedTensors apply(const io::WeightMap& map, MappedTensors tensors, const ByteSource& file,
                             std::vector<std::string>* ignored = nullptr);
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/weight_map.ipp>
#endif
