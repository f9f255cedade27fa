// How an object that is not a module, such as an optimizer or a loader, gets into a checkpoint and out again.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <sampan/tensor/tensor.hpp>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace sampan {

class StateWriter;
class StateReader;

/// An object that a checkpoint can hold. `load_state` must change nothing: it checks what is stored, throwing IoError,
/// and tells the reader what to do once every object has accepted the checkpoint. Its name in a file is its
/// `static constexpr std::string_view checkpoint_name`, or else "state". A sampler or a module that is one is saved
/// with its owner.
template <class T>
concept Stateful = requires(std::remove_cvref_t<T>& object, StateWriter& writer, StateReader& reader) {
  std::as_const(object).save_state(writer);
  object.load_state(reader);
};

namespace detail {

using SavedValue = std::variant<std::string, std::int64_t, double>;

/// A contiguous array on any device. In a file, axis i is its axis `file_axes[i]`, which is a full permutation.
struct SavedArray {
  SavedArray(const std::string& name, Array shared, const Dims& axes);

  Dims file_dims() const { return array.dims().permuted(file_axes); }

  Array array;
  Dims file_axes;
};

/// What an object has written.
struct SavedState {
  std::map<std::string, SavedValue> values;
  std::map<std::string, SavedArray> arrays;
};

/// One object's stored state, less the arrays' elements, and what the object has asked to be done with it.
struct StateLoad {
  struct Stored {
    DType dtype;
    Dims dims;
  };

  /// The stored names that the object has not read.
  std::vector<std::string> unclaimed() const;

  std::map<std::string, SavedValue> values;
  std::map<std::string, Stored> arrays;

  std::set<std::string> claimed;
  std::vector<std::string> mismatches;
  std::vector<std::pair<std::string, SavedArray>> targets;
  std::vector<std::function<void()>> commits;
};

}  // namespace detail

/// Takes one object's state. Names are the object's own, and each is used once.
class StateWriter {
 public:
  explicit StateWriter(detail::SavedState& state, std::string prefix = {});

  /// UTF-8.
  void text(const std::string& name, std::string value);
  void integer(const std::string& name, std::int64_t value);
  /// Keeps every bit.
  void real(const std::string& name, double value);

  /// A contiguous tensor is shared, not copied, so it must keep its values until the save returns.
  template <AnyTensor X>
  void tensor(const std::string& name, const X& source) {
    const detail::Array& values = detail::value_of(source).array;
    array(name, detail::contiguous<detail::ElementOf<X>>(source.device(), values));
  }
  /// For code without static types. In a file, axis i is the array's axis `file_axes[i]`; by default, axis i.
  void array(const std::string& name, const detail::Array& contiguous, const Dims& file_axes = {});

  /// A member that has state of its own, under "name.".
  template <Stateful Part>
  void part(const std::string& name, const Part& member) {
    StateWriter inner(*state_, prefix_ + name + '.');
    member.save_state(inner);
  }

 private:
  std::string unused(const std::string& name) const;

  detail::SavedState* state_;
  std::string prefix_;
};

/// Gives one object its stored state. The object must read all of it, or the checkpoint is refused.
class StateReader {
 public:
  explicit StateReader(detail::StateLoad& load, std::string prefix = {});
  bool has(const std::string& name) const;
  /// The extents of a stored tensor, in the file's order.
  Dims dims(const std::string& name) const;

  std::string text(const std::string& name);
  std::int64_t integer(const std::string& name);
  double real(const std::string& name);

  /// Has a contiguous tensor filled in place, later. If the stored one is absent or has another shape or type, the
  /// checkpoint is refused with a list of all such tensors.
  template <AnyTensor X>
  void tensor(const std::string& name, X& target) {
    array(name, detail::value_of(target).array);
  }
  void array(const std::string& name, const detail::Array& target, const Dims& file_axes = {});

  template <Stateful Part>
  void part(const std::string& name, Part& member) {
    StateReader inner(*load_, prefix_ + name + '.');
    member.load_state(inner);
  }

  /// Runs `change` after all tensors are filled, and only if the whole checkpoint is accepted. It should not throw.
  void on_commit(std::function<void()> change);

 private:
  template <class T>
  T claim(const std::string& name, const char* kind) {
    const std::string full = prefix_ + name;
    const auto found = load_->values.find(full);
    const T* const value = found == load_->values.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) detail::fail<IoError>("the file has no ", kind, " '", full, "'");
    load_->claimed.insert(full);
    return *value;
  }

  detail::StateLoad* load_;
  std::string prefix_;
};

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/saved_state.ipp>
#endif
