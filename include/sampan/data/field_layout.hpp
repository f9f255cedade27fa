// How a number, an array or a tensor becomes a row of a batch.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <sampan/tensor/tensor.hpp>
#include <type_traits>

namespace sampan::detail {

/// Copies, in row-major order, the elements of a host array that start at `from` and span the axes from `axis` on.
/// Returns the end of what it wrote. Loaders do not use the copying kernel, which would take the pool from training.
std::byte* pack_elements(std::byte* to, const std::byte* from, const Array& array, int axis);

/// How one field of a sample lies in a batch: its static shape and element type, its extents, and how to write it.
template <class F>
struct FieldLayout {
  static_assert(never<F>,
                "a sample's fields are tensors, numbers, std::arrays, vectors or spans of numbers, and strings; for "
                "anything else, give the DataLoader a data::Collate");
};

template <class F>
  requires Element<F> || std::integral<F>
struct FieldLayout<F> {
  using ShapeType = Shape<>;
  using ElementType = std::conditional_t<Element<F>, F, std::int64_t>;

  static Dims dims(F /*number*/) { return {}; }
  static ElementType* write(ElementType* to, F number) {
    *to = static_cast<ElementType>(number);  // NOLINT(bugprone-signed-char-misuse)
    return to + 1;
  }
};

template <class Item, std::size_t Count>
struct FieldLayout<std::array<Item, Count>> {
  static_assert(!AnyTensor<Item>, "a std::array in a sample holds numbers; put tensors in a tuple");
  using ShapeType = WithNewAxis<typename FieldLayout<Item>::ShapeType, 0, static_cast<Index>(Count)>;
  using ElementType = typename FieldLayout<Item>::ElementType;

  static Dims dims(const std::array<Item, Count>& /*items*/) { return ShapeType::dims(); }
  static ElementType* write(ElementType* to, const std::array<Item, Count>& items) {
    for (const Item& item : items) to = FieldLayout<Item>::write(to, item);
    return to;
  }
};

template <class Item, std::size_t Count>
struct FieldLayout<Item[Count]> : FieldLayout<std::array<Item, Count>> {
  using Items = Item[Count];

  static Dims dims(const Items& /*items*/) { return FieldLayout::ShapeType::dims(); }
  template <class T>
  static T* write(T* to, const Items& items) {
    for (const Item& item : items) to = FieldLayout<Item>::write(to, item);
    return to;
  }
};

template <AnyTensor F>
struct FieldLayout<F> {
  static_assert(std::same_as<DeviceOf<F>, Cpu>,
                "samples stay on the Cpu; give the DataLoader the device, or call the batch's on(device)");
  using ShapeType = ShapeOf<F>;
  using ElementType = ElementOf<F>;

  static Dims dims(const F& tensor) { return value_of(tensor).dims(); }
  static ElementType* write(ElementType* to, const F& tensor) {
    const Array& array = value_of(tensor).array;
    if (array.size() > 0) pack_elements(reinterpret_cast<std::byte*>(to), array.data<std::byte>(), array, 0);
    return to + array.size();
  }
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/field_layout.ipp>
#endif
