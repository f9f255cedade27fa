// Tensors as text.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <iosfwd>
#include <sampan/tensor/tensor.hpp>
#include <string>

namespace sampan {

namespace detail {
template <Element T>
class TensorPrinter;
}  // namespace detail

/// The elements, then a line such as "float [2, 3] on cpu". A scalar is just its value.
template <AnyTensor X>
std::string to_string(const X& tensor) {
  using T = detail::ElementOf<X>;
  if (!tensor.defined()) return "(a tensor that holds nothing)";
  const detail::Array& array = detail::value_of(tensor).array;
  std::string elements =
      array.size() == 0 ? "[]" : detail::TensorPrinter<T>(detail::on_host<T>(tensor.device(), array)).print();
  if (X::rank == 0) return elements;
  return detail::text(elements, "\n", name_of(dtype_of<T>), " ", array.dims(), " on ", array.memory().name());
}

template <class Traits, AnyTensor X>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const X& tensor) {
  return out << to_string(tensor);
}

/// Prints the elements, in brackets.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Dims& dims) {
  return out << dims.to_string();
}

namespace detail {

template <Element T>
std::string element_text(T value) {
  if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (Integer<T>) {
    return text(value);
  } else {
    std::array<char, 32> digits{};
    const auto wide = convert<double>(value);
    return {digits.data(), std::to_chars(digits.data(), digits.data() + 32, wide, std::chars_format::general, 5).ptr};
  }
}

/// Lays elements out in nested brackets. Of a large tensor, it shows only the ends of each axis.
template <Element T>
class TensorPrinter {
 public:
  explicit TensorPrinter(const Array& host) : host_(host) {}

  std::string print() {
    print_axis(0, 0);  // only to find the widest element
    out_.clear();
    print_axis(0, 0);
    return out_;
  }

 private:
  static constexpr Index shown_in_full = 1000;
  static constexpr Index shown_at_each_end = 3;

  void print_axis(int axis, Index offset) {  // NOLINT(misc-no-recursion): as deep as the rank
    if (axis == host_.rank()) {
      const std::string element = element_text(host_.data<T>()[offset]);
      width_ = std::max(width_, element.size());
      out_.append(width_ - element.size(), ' ').append(element);
      return;
    }
    const auto axes_below = static_cast<std::size_t>(host_.rank() - axis - 1);
    const std::string separator = axes_below == 0 ? ", "
                                                  : text(",", std::string(axes_below, '\n'),
                                                         std::string(static_cast<std::size_t>(axis) + 1, ' '));
    const Index extent = host_.dims()[axis];
    out_ += '[';
    for (Index position = 0; position < extent; ++position) {
      if (position > 0) out_ += separator;
      if (host_.size() > shown_in_full && position == shown_at_each_end && extent > 2 * shown_at_each_end) {
        out_.append("...").append(separator);
        position = extent - shown_at_each_end;
      }
      print_axis(axis + 1, offset + position * host_.strides()[axis]);
    }
    out_ += ']';
  }

  Array host_;
  std::string out_;
  std::size_t width_ = 0;
};

}  // namespace detail
}  // namespace sampan
