// Embedding tables that other processes keep. Abstract, so that a program without them compiles none of it.
#pragma once

#include <sampan/engine/graph.hpp>
#include <sampan/engine/problems/random.hpp>

namespace sampan::detail {

/// The memory of an array that lies in other processes.
class SAMPAN_VISIBLE RemoteMemory : public Memory {
 public:
  /// A table of only the rows that some ids name, and the ids of those rows in it.
  struct Rows {
    Value table;
    Value ids;
  };

  /// Null unless `array` is remote.
  static RemoteMemory* of(const Array& array) {
    return array.defined() && array.storage().is_remote() ? static_cast<RemoteMemory*>(&array.memory()) : nullptr;
  }

  bool is_remote() const final { return true; }

  /// Each has the table start with what `drawn` gives for this state.
  virtual void draw(const UniformDraw& draw, const RandomState& state) = 0;
  virtual void draw(const NormalDraw& draw, const RandomState& state) = 0;
  /// Backward takes the rows' gradient on to `table`, as a sparse one.
  virtual Rows look_up(const Value& table, const Array& ids, void (*settle_rows)(Leaf&, bool)) = 0;
};

struct SAMPAN_VISIBLE TableStore {
  virtual ~TableStore() = default;
  /// A remote array, whose rows are used in `home`.
  virtual Array make_table(Memory& home, DType dtype, const Dims& dims) = 0;
};

}  // namespace sampan::detail
