// Element-wise work on the CPU.
//
// Only a loop over contiguous values is compiled for each function and instruction set. Operands that are strided,
// broadcast or of another type pass through buffers that stay in the first-level cache, a block at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/map.hpp>
#include <span>
#include <utility>

namespace sampan::detail {
namespace cpu {

inline constexpr Index map_block = 1024;
inline constexpr std::size_t map_most_inputs = 6;

template <class To, class From>
void convert_run(To* to, Index to_stride, const From* from, Index from_stride, Index count) {
  if constexpr (std::same_as<To, From>) {
    if (to_stride == 1 && from_stride == 1) {
      std::memmove(to, from, static_cast<std::size_t>(count) * sizeof(To));
      return;
    }
  }
  if (to_stride == 1 && from_stride == 0 && count >= 8) {
    // In blocks, which -O2 turns into vector stores.
    std::array<To, 8> block;
    block.fill(convert<To>(*from));
    for (Index i = 0; i + 8 < count; i += 8) std::memcpy(to + i, block.data(), sizeof block);
    std::memcpy(to + count - 8, block.data(), sizeof block);
    return;
  }
  for (Index i = 0; i < count; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
}

/// An input or the output of a Map, without its element type.
template <class C>
struct MapOperand {
  /// Moves `count` elements between the buffer and the operand's memory.
  using Transfer = void (*)(C* buffer, void* data, Index offset, Index stride, Index count);

  void* data;
  const Dims* strides;
  bool holds_c;
  Transfer transfer;

  template <class T>
  static MapOperand reading(const Strided<const T>& input) {
    return {const_cast<T*>(input.data), &input.strides, std::same_as<T, C>,
            [](C* buffer, void* memory, Index offset, Index stride, Index count) {
              convert_run(buffer, 1, static_cast<const T*>(memory) + offset, stride, count);
            }};
  }

  template <class T>
  static MapOperand writing(const Strided<T>& output) {
    return {output.data, &output.strides, std::same_as<T, C>,
            [](C* buffer, void* memory, Index offset, Index stride, Index count) {
              convert_run(static_cast<T*>(memory) + offset, stride, buffer, 1, count);
            }};
  }
};

/// Follows one operand through consecutive blocks.
template <class C>
class MapCursor {
 public:
  MapCursor() = default;
  MapCursor(const MapCursor&) = delete;
  MapCursor& operator=(const MapCursor&) = delete;

  void start(const MapOperand<C>& operand, const Dims& dims, Index first) {
    operand_ = &operand;
    walk_ = Walk(dims, *operand.strides);
    last_ = walk_.dims.rank() - 1;
    for (int axis = last_; axis >= 0; --axis) {
      position_[axis] = first % walk_.dims[axis];
      first /= walk_.dims[axis];
      offset_ += position_[axis] * walk_.strides[axis];
    }
  }

  /// The operand's own memory if the next `count` elements can be used where they are, and else null.
  C* take_in_place(Index count) {
    if (!operand_->holds_c || walk_.strides[last_] != 1 || position_[last_] + count > walk_.dims[last_]) return nullptr;
    C* const here = static_cast<C*>(operand_->data) + offset_;
    advance(count);
    return here;
  }

  C* buffer() { return buffer_.data(); }

  /// Fills the buffer from an input, or empties it into the output.
  C* transfer(Index count) {
    for (Index done = 0; done < count;) {
      const Index run = std::min(count - done, walk_.dims[last_] - position_[last_]);
      operand_->transfer(buffer() + done, operand_->data, offset_, walk_.strides[last_], run);
      advance(run);
      done += run;
    }
    return buffer();
  }

 private:
  void advance(Index count) {
    position_[last_] += count;
    offset_ += count * walk_.strides[last_];
    for (int axis = last_; axis > 0 && position_[axis] == walk_.dims[axis]; --axis) {
      offset_ += walk_.strides[axis - 1] - position_[axis] * walk_.strides[axis];
      position_[axis] = 0;
      ++position_[axis - 1];
    }
  }

  alignas(64) std::array<C, map_block> buffer_;
  const MapOperand<C>* operand_ = nullptr;
  Walk walk_{Dims{}, Dims{}};
  Dims position_;
  Index offset_ = 0;
  int last_ = 0;
};

template <class C>
struct ErasedMap {
  using Loop = void (*)(const void* function, Index count, C* out, const C* const* inputs);

  Loop loop;
  const void* function;
  const Dims* dims;
  MapOperand<C> out;
  std::span<const MapOperand<C>> inputs;
};

template <class C>
void map_in_blocks(const ErasedMap<C>& map, Range range) {
  MapCursor<C> out;
  std::array<MapCursor<C>, map_most_inputs> inputs;
  out.start(map.out, *map.dims, range.begin);
  for (std::size_t i = 0; i < map.inputs.size(); ++i) inputs[i].start(map.inputs[i], *map.dims, range.begin);

  std::array<const C*, map_most_inputs> sources{};
  for (Index first = range.begin; first < range.end; first += map_block) {
    const Index count = std::min(map_block, range.end - first);
    for (std::size_t i = 0; i < map.inputs.size(); ++i) {
      const C* const in_place = inputs[i].take_in_place(count);
      sources[i] = in_place != nullptr ? in_place : inputs[i].transfer(count);
    }
    C* const in_place = out.take_in_place(count);
    map.loop(map.function, count, in_place != nullptr ? in_place : out.buffer(), sources.data());
    if (in_place == nullptr) out.transfer(count);
  }
}

template <class C>
SAMPAN_NOINLINE void run_map(const ErasedMap<C>& map) {
  const auto is_plain = [&](const MapOperand<C>& operand) {
    return operand.holds_c && is_contiguous(*map.dims, *operand.strides);
  };
  bool plain = is_plain(map.out);
  for (const MapOperand<C>& input : map.inputs) plain = plain && is_plain(input);

  const auto body = [&](Range range) {
    if (!plain) return map_in_blocks(map, range);
    std::array<const C*, map_most_inputs> sources{};
    for (std::size_t i = 0; i < map.inputs.size(); ++i) sources[i] = static_cast<C*>(map.inputs[i].data) + range.begin;
    map.loop(map.function, range.size(), static_cast<C*>(map.out.data) + range.begin, sources.data());
  };
  parallel_for(map.dims->product(), plain ? 1 : 3, body, 64);
}
SAMPAN_PREBUILT(void run_map(const ErasedMap<float>&));
SAMPAN_PREBUILT(void run_map(const ErasedMap<double>&));
SAMPAN_PREBUILT(void run_map(const ErasedMap<Index>&));

template <class C, class Function, std::size_t... I>
void map_loop(const void* erased, Index count, C* out, const C* const* inputs) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const Function function = *static_cast<const Function*>(erased);
    [[maybe_unused]] const std::array<const C*, sizeof...(I)> sources{inputs[I]...};
    C* const target = out;
    for_each_run<L>(count, [&](auto run) SAMPAN_INLINE_LAMBDA {
      run.store(target, function.template operator()<L>(run.load(std::get<I>(sources))...));
    });
  });
}

template <class C, class Function, class Out, class... In, std::size_t... I>
void erase_and_run(const Map<C, Function, Out, In...>& map, std::index_sequence<I...> /*inputs*/) {
  static_assert(sizeof...(In) <= map_most_inputs);
  const std::array<MapOperand<C>, sizeof...(In)> inputs{MapOperand<C>::reading(std::get<I>(map.inputs))...};
  run_map<C>({map_loop<C, Function, I...>, &map.function, &map.dims, MapOperand<C>::writing(map.out), inputs});
}

}  // namespace cpu

template <class C, class Function, class Out, class... In>
void launch(Cpu /*device*/, const Map<C, Function, Out, In...>& map) {
  cpu::erase_and_run(map, std::index_sequence_for<In...>{});
}

}  // namespace sampan::detail
