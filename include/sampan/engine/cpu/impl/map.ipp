// The bodies of engine/cpu/map.hpp.
#pragma once

#include <algorithm>
#include <cstring>
#include <sampan/engine/cpu/map.hpp>

namespace sampan::detail::cpu {

/// Cuts a map into tiles. Its columns run along the output's memory, and its rows along whichever other axis suits.
class MapTiles {
 public:
  SAMPAN_NOINLINE explicit MapTiles(const ErasedMap& map) : map_(map), operands_(map.operands.size()) {
    for (int axis = 0; axis < map.dims->rank(); ++axis) add_axis(axis);
    merge_axes();
    while (rank_ < 2) insert(0, {1, {}});
    choose_tile();
  }

  Index count() const {
    Index tiles = 1;
    for (int axis = 0; axis < rank_; ++axis) tiles *= divide_up(axes_[axis].extent, axes_[axis].step);
    return tiles;
  }
  Index tile_size() const { return axes_[row_axis_].step * axes_[rank_ - 1].step; }

  SAMPAN_NOINLINE void run(Range tiles) const {
    std::array<Index, max_rank> position{};
    for (Index axis = rank_ - 1, rest = tiles.begin; rest > 0; --axis) {
      const Index steps = divide_up(axes_[axis].extent, axes_[axis].step);
      position[axis] = rest % steps * axes_[axis].step;
      rest /= steps;
    }
    Buffers buffers;
    for (Index left = tiles.size(); left > 0; --left) {
      run_tile(position, buffers);
      for (int axis = rank_ - 1; axis >= 0; --axis) {
        position[axis] += axes_[axis].step;
        if (position[axis] < axes_[axis].extent) break;
        position[axis] = 0;
      }
    }
  }

 private:
  static constexpr Index buffer_bytes = 8192;
  static constexpr Index long_row = 1024;  ///< it pays for a call of the loop

  struct Axis {
    Index extent;
    std::array<Index, map_most_operands> strides;
    Index step = 1;  ///< a tile's extent
  };

  struct Tile {
    std::byte* data = nullptr;
    Index rows = 0;
    Index columns = 0;
  };

  struct Buffers {
    /// The last is for an operand that is both strided and of another type.
    alignas(64) std::byte values[map_most_operands + 1][buffer_bytes];
    std::array<Tile, map_most_operands> held;  ///< so that a broadcast input is not fetched again
  };

  void insert(int position, const Axis& axis) {
    for (int moved = rank_++; moved > position; --moved) axes_[moved] = axes_[moved - 1];
    axes_[position] = axis;
  }

  /// Keeps the axes in the order of the output's memory.
  void add_axis(int source) {
    Axis axis{(*map_.dims)[source], {}};
    if (axis.extent == 1) return;
    for (std::size_t i = 0; i < operands_; ++i) axis.strides[i] = (*map_.operands[i].strides)[source];
    int position = rank_;
    while (position > 0 && axes_[position - 1].strides[0] < axis.strides[0]) --position;
    insert(position, axis);
  }

  void merge_axes() {
    int kept = 0;
    for (int axis = 0; axis < rank_; ++axis) {
      Axis inner = axes_[axis];
      bool continues = kept > 0;
      for (std::size_t i = 0; continues && i < operands_; ++i) {
        continues = axes_[kept - 1].strides[i] == inner.extent * inner.strides[i];
      }
      if (continues) inner.extent *= axes_[--kept].extent;
      axes_[kept++] = inner;
    }
    rank_ = kept;
  }

  void choose_tile() {
    Axis& columns = axes_[rank_ - 1];
    row_axis_ = rank_ - 2;
    // Two short axes would make tiles too small to pay for themselves.
    for (int axis = rank_ - 3; axis >= 0 && axes_[row_axis_].extent * columns.extent < 128; --axis) {
      if (axes_[axis].extent > axes_[row_axis_].extent) row_axis_ = axis;
    }
    bool transposes = false;
    bool in_place = map_.loop != nullptr && columns.extent >= long_row;
    Index widest = 1;
    for (std::size_t i = 0; i < operands_; ++i) {
      in_place = in_place && columns.strides[i] == 1 && map_.operands[i].convert == nullptr;
      widest = std::max({widest, map_.operands[i].element_size, map_.operands[i].seen_size});
      for (int axis = 0; axis < rank_ - 1 && columns.strides[i] > 1; ++axis) {
        if (axes_[axis].strides[i] != 1 || axes_[axis].extent * columns.extent < 128) continue;
        row_axis_ = axis;
        transposes = true;
      }
    }
    Axis& rows = axes_[row_axis_];
    const bool is_buffered = !in_place && map_.loop != nullptr;
    const Index side = widest <= 2 ? 64 : 32;
    const Index size = transposes ? side * side : buffer_bytes / (is_buffered ? widest : 1);
    // A transposing tile is square if it can be, so that both sides use whole cache lines.
    columns.step = std::min(columns.extent, transposes ? size / std::min<Index>(rows.extent, side) : size);
    rows.step = in_place ? 1 : std::min(rows.extent, size / columns.step);
  }

  SAMPAN_INLINE TileStrides strides_of(std::size_t operand) const {
    return {axes_[row_axis_].strides[operand], axes_[rank_ - 1].strides[operand]};
  }

  SAMPAN_INLINE void run_tile(const std::array<Index, max_rank>& position, Buffers& buffers) const {
    const auto extent = [&](int axis) { return std::min(axes_[axis].step, axes_[axis].extent - position[axis]); };
    const Index rows = extent(row_axis_);
    const Index columns = extent(rank_ - 1);
    std::array<std::byte*, map_most_operands> corners{};
    for (std::size_t i = 0; i < operands_; ++i) {
      Index offset = 0;
      for (int axis = 0; axis < rank_; ++axis) offset += position[axis] * axes_[axis].strides[i];
      corners[i] = map_.operands[i].data + offset * map_.operands[i].element_size;
    }
    const MapOperand& out = map_.operands[0];
    if (map_.loop == nullptr) {
      if (corners[0] != corners[1]) out.copy(corners[0], strides_of(0), corners[1], strides_of(1), rows, columns);
      return;
    }

    const TileStrides dense{columns, 1};
    const auto is_dense = [&](std::size_t i) {
      return strides_of(i).column == 1 && (rows == 1 || strides_of(i).row == columns);
    };
    std::byte* const staged = buffers.values[map_most_operands];
    std::array<void*, map_most_operands> runs{};
    for (std::size_t i = 0; i < operands_; ++i) {
      const MapOperand& operand = map_.operands[i];
      runs[i] = is_dense(i) && operand.convert == nullptr ? corners[i] : buffers.values[i];
      Tile& held = buffers.held[i];
      if (i == 0 || runs[i] == corners[i] ||
          (held.data == corners[i] && held.rows == rows && held.columns == columns)) {
        continue;
      }
      held = {corners[i], rows, columns};
      void* const gathered = is_dense(i) ? corners[i] : operand.convert != nullptr ? staged : runs[i];
      if (!is_dense(i)) operand.copy(gathered, dense, corners[i], strides_of(i), rows, columns);
      if (operand.convert != nullptr) operand.convert(runs[i], gathered, rows * columns);
    }
    map_.loop(map_.function, rows * columns, runs.data());
    if (out.convert != nullptr) out.convert(is_dense(0) ? corners[0] : staged, runs[0], rows * columns);
    if (!is_dense(0))
      out.copy(corners[0], strides_of(0), out.convert != nullptr ? staged : runs[0], dense, rows, columns);
  }

  const ErasedMap& map_;
  std::size_t operands_;
  Axis axes_[max_rank];
  int rank_ = 0;
  int row_axis_ = 0;
};

SAMPAN_BODY SAMPAN_NOINLINE void run_map(const ErasedMap& map) {
  const Index size = map.dims->product();
  if (size == 0) return;
  bool is_plain = true;
  for (const MapOperand& operand : map.operands) {
    is_plain = is_plain && operand.convert == nullptr && is_contiguous(*map.dims, *operand.strides);
  }
  if (!is_plain) {
    const MapTiles tiles(map);
    return parallel_for(tiles.count(), 2 * tiles.tile_size(), [&](Range range) { tiles.run(range); });
  }
  const auto run_plainly = [&](Range range) {
    std::array<void*, map_most_operands> runs{};
    for (std::size_t i = 0; i < map.operands.size(); ++i) {
      runs[i] = map.operands[i].data + range.begin * map.operands[i].element_size;
    }
    if (map.loop != nullptr) return map.loop(map.function, range.size(), runs.data());
    std::memmove(runs[0], runs[1], static_cast<std::size_t>(range.size() * map.operands[0].element_size));
  };
  parallel_for(size, 1, run_plainly, 64);
}

}  // namespace sampan::detail::cpu
