// The bodies of io/weights/weight_map.hpp.
#pragma once

#include <sampan/io/weights/weight_map.hpp>

namespace sampan::detail {

SAMPAN_BODY MappedTensors tensors_of(const io::SafetensorsReader& reader, const std::string& prefix) {
  MappedTensors tensors;
  for (const io::TensorInfo& tensor : reader.tensors()) {
    if (!tensor.name.starts_with(prefix)) continue;
    if (!prefix.empty() && tensor.name.find('/', prefix.size()) != std::string::npos) continue;
    tensors.push_back(
        {tensor,
         [&reader, &tensor](DType dtype, Memory& host) { return ReaderAccess::read(reader, tensor, dtype, host); },
         tensor.name});
    tensors.back().info.name.erase(0, prefix.size());
  }
  return tensors;
}

inline void check_same_wildcards(const char* rule, const std::string& one, const std::vector<std::string>& others) {
  if (others.empty()) fail<ValueError>("WeightMap::", rule, ": needs at least one name besides ", in_quotes(one));
  for (const std::string& other : others) {
    if (std::ranges::count(one, '*') == std::ranges::count(other, '*')) continue;
    fail<ValueError>("WeightMap::", rule, ": ", in_quotes(one), " and ", in_quotes(other), " need equally many *");
  }
}

SAMPAN_BODY Array dense_on_host(const Array& array, Memory& host) {
  if (array.is_contiguous()) return array;
  Array dense(host, array.dtype(), array.dims());
  gather_elements(array, 0, array.size(), dense.address());
  return dense;
}

inline MappedTensor joined_tensor(std::string name, const MappedTensors& parts, int axis, const ByteSource& file) {
  io::TensorInfo info = parts.front().info;
  Index extent = 0;
  for (const MappedTensor& part : parts) {
    const Dims& dims = part.info.dims;
    if (axis >= dims.rank() || dims.without(axis) != info.dims.without(axis) || part.info.dtype != info.dtype) {
      file.refuse("cannot join ", in_quotes(info.name), ", which is ", describe(info), ", and ",
                  in_quotes(part.info.name), ", which is ", describe(part.info), ", along axis ", axis);
    }
    extent += dims[axis];
  }
  info.name = std::move(name);
  info.dims[axis] = extent;
  return {info,
          [parts, axis, dims = info.dims](DType dtype, Memory& host) {
            Array whole(host, dtype, dims);
            Index start = 0;
            for (const MappedTensor& part : parts) {
              const Array values = dense_on_host(part.read(dtype, host), host);
              scatter_elements(values.address(), whole.sliced(axis, start, values.dims()[axis]), 0, values.size());
              start += values.dims()[axis];
            }
            return whole;
          },
          parts.front().origin};
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY WeightMap& WeightMap::rename(const std::string& from, const std::string& to) {
  detail::check_same_wildcards("rename", from, {to});
  return replace(from, false, [to](Tensor tensor, const Wildcards& taken, const File& /*file*/) {
    tensor.info.name = detail::with_wildcards(to, taken);
    return Tensors{std::move(tensor)};
  });
}

SAMPAN_BODY WeightMap& WeightMap::ignore(const std::string& pattern) {
  return replace(pattern, false, [](Tensor tensor, const Wildcards& /*taken*/, const File& /*file*/) {
    tensor.is_ignored = true;
    return Tensors{std::move(tensor)};
  });
}

SAMPAN_BODY WeightMap& WeightMap::permute(const std::string& pattern, const Dims& axes) {
  for (int axis = 0; axis < axes.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 1) continue;
    detail::fail<ValueError>("WeightMap::permute: must name each axis once, but got ", axes);
  }
  return replace(pattern, true, [axes](Tensor tensor, const Wildcards& /*taken*/, const File& file) {
    if (tensor.info.dims.rank() != axes.rank()) {
      file.refuse("cannot put the axes of ", detail::in_quotes(tensor.info.name), ", which is ", tensor.info.dims,
                  ", in the order ", axes);
    }
    tensor.info.dims = tensor.info.dims.permuted(axes);
    tensor.read = [read = tensor.read, axes](DType dtype, detail::Memory& host) {
      return read(dtype, host).permuted(axes);
    };
    return Tensors{std::move(tensor)};
  });
}

SAMPAN_BODY WeightMap& WeightMap::split(const std::string& from, int axis, const std::vector<std::string>& to) {
  detail::check_same_wildcards("split", from, to);
  check_axis("split", axis);
  return replace(from, false, [axis, to](const Tensor& whole, const Wildcards& taken, const File& file) {
    const Dims& dims = whole.info.dims;
    if (axis >= dims.rank() || dims[axis] % std::ssize(to) != 0) {
      file.refuse("cannot split axis ", axis, " of ", detail::in_quotes(whole.info.name), ", which is ", dims,
                  ", into ", to.size(), " equal parts");
    }
    const Index count = dims[axis] / std::ssize(to);
    Tensors parts;
    for (const std::string& name : to) {
      Tensor part{whole.info,
                  [read = whole.read, axis, count, start = std::ssize(parts) * count](
                      DType dtype, detail::Memory& host) { return read(dtype, host).sliced(axis, start, count); },
                  whole.origin};
      part.info.name = detail::with_wildcards(name, taken);
      part.info.dims[axis] = count;
      parts.push_back(std::move(part));
    }
    return parts;
  });
}

SAMPAN_BODY WeightMap& WeightMap::join(const std::vector<std::string>& from, int axis, const std::string& to) {
  detail::check_same_wildcards("join", to, from);
  check_axis("join", axis);
  rules_.emplace_back([from, axis, to](Tensors tensors, const File& file) {
    Tensors joined;
    for (const Tensor& first : Tensors(tensors)) {
      const auto taken = detail::wildcards_of(from.front(), first.info.name);
      if (!taken) continue;
      Tensors parts;
      for (const std::string& pattern : from) {
        const std::string name = detail::with_wildcards(pattern, *taken);
        const auto part = std::ranges::find_if(tensors, [&](const Tensor& t) { return t.info.name == name; });
        if (part == tensors.end()) {
          file.refuse("there is no ", detail::in_quotes(name), " to join to ", detail::in_quotes(first.info.name));
        }
        parts.push_back(*part);
        tensors.erase(part);
      }
      joined.push_back(detail::joined_tensor(detail::with_wildcards(to, *taken), parts, axis, file));
    }
    tensors.insert(tensors.end(), joined.begin(), joined.end());
    return tensors;
  });
  return *this;
}

SAMPAN_BODY void WeightMap::check_axis(const char* rule, int axis) {
  if (axis < 0) detail::fail<ValueError>("WeightMap::", rule, ": axes count from 0, but got ", axis);
}

SAMPAN_BODY WeightMap& WeightMap::replace(
    const std::string& pattern, bool must_match,
    const std::function<Tensors(const Tensor&, const Wildcards&, const File&)>& by) {
  rules_.emplace_back([pattern, must_match, by](const Tensors& tensors, const File& file) {
    Tensors result;
    bool matched = false;
    for (const Tensor& tensor : tensors) {
      const auto taken = detail::wildcards_of(pattern, tensor.info.name);
      matched = matched || taken.has_value();
      std::ranges::move(taken ? by(tensor, *taken, file) : Tensors{tensor}, std::back_inserter(result));
    }
    if (must_match && !matched) {
      file.refuse("no tensor matches ", detail::in_quotes(pattern), ", whose axes were to be reordered; a rule sees ",
                  "the names that the rules before it have left");
    }
    return result;
  });
  return *this;
}

}  // namespace sampan::io

namespace sampan::detail {

SAMPAN_BODY MappedTensors WeightMapAccess::apply(const io::WeightMap& map, MappedTensors tensors,
                                                 const ByteSource& file, std::vector<std::string>* ignored) {
  for (const auto& rule : map.rules_) {
    tensors = rule(std::move(tensors), file);
    for (const MappedTensor& tensor : tensors) {
      if (tensor.is_ignored && ignored != nullptr) ignored->push_back(tensor.info.name);
    }
    std::erase_if(tensors, [](const MappedTensor& tensor) { return tensor.is_ignored; });
  }
  return tensors;
}

}  // namespace sampan::detail
