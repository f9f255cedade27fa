// The slices that one server keeps, with the optimizer's state for them.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <sampan/dist/pserver/layout.hpp>
#include <sampan/dist/pserver/messages.hpp>
#include <sampan/ops/embedding.hpp>
#include <sampan/optim/engine.hpp>
#include <vector>

namespace sampan::detail::pserver {

/// Calls `body(T{})` with float or double.
template <class Body>
void with_real(DType dtype, const Body& body) {
  dtype == DType::f64 ? body(double{}) : body(float{});
}

class Store {
 public:
  struct Held {
    Slice slice;
    Array value;                 ///< [rows, width], or bytes unless it is float or double
    Tracked* tracked = nullptr;  ///< null unless the optimizer sees it
  };

  /// The engine has a shelf for each element type that it can update. Its slices become the engine's parameters, so
  /// that every policy's state is made in their shape.
  Store(OptimizerEngine& engine, Layout layout, Index server);

  OptimizerEngine& engine() const { return engine_; }
  Index tensor_count() const { return std::ssize(layout_.plans()); }
  Index tensor_of(const Tracked& tracked) const { return tensors_.at(&tracked); }
  const TensorPlan& plan_of(const Held& each) const { return layout_.plans()[each.slice.tensor]; }
  /// By their numbers in the layout.
  std::map<Index, Held>& held() { return held_; }

  /// The slice that a message's first word names.
  Held& named_by(const Message& message);

  void take_settings(const Message& message);
  Array fetch_rows(const Message& message);

  /// A copy, since other trainers can change the slice while the answer is on its way.
  Array download(const Message& message);

  void upload(const Message& message);

  /// [tensors, scalars]; zeros for a tensor that has had no update here.
  Array fetch_scalars() const;

  /// The last part of a load. It leaves alone the arrays that have been uploaded, so every trainer can send it.
  void store_scalars(const Message& message);

 private:
  void add(const Slice& slice);
  Tracked& with_state(Tracked& tracked) const;

  /// The bytes that a download or an upload names.
  std::span<std::byte> window(const Message& message, std::size_t count);

  OptimizerEngine& engine_;
  Layout layout_;
  std::map<Index, Held> held_;
  std::map<const Tracked*, Index> tensors_;
};

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/store.ipp>
#endif
