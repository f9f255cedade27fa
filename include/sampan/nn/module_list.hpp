// Layers of one type, as many as a setting asks for.
#pragma once

#include <concepts>
#include <cstddef>
#include <sampan/tensor/members.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::nn {

/// They are named 0, 1, 2 and so on, as in PyTorch. Change the list before making an optimizer.
template <Module Layer>
class ModuleList {
 public:
  ModuleList() = default;

  /// Each layer is made anew from `arguments`, and so draws initial values of its own.
  template <class... Arguments>
    requires std::constructible_from<Layer, const Arguments&...>
  explicit ModuleList(Index count, const Arguments&... arguments) {
    static_assert(sizeof...(Arguments) != 1 || !(detail::HasMembers<Arguments> && ...),
                  "copies of one layer would all start with the same values: pass its constructor's arguments");
    if (count < 0) detail::fail<ValueError>("ModuleList: cannot have ", count, " layers");
    layers_.reserve(static_cast<std::size_t>(count));
    for (Index i = 0; i < count; ++i) layers_.emplace_back(arguments...);
  }

  void push_back(Layer layer) { layers_.push_back(std::move(layer)); }

  Index size() const { return std::ssize(layers_); }
  Layer& operator[](Index position) { return layers_[checked(position)]; }
  const Layer& operator[](Index position) const { return layers_[checked(position)]; }
  auto begin() { return layers_.begin(); }
  auto end() { return layers_.end(); }
  auto begin() const { return layers_.begin(); }
  auto end() const { return layers_.end(); }

  /// Feeds each layer's output to the next. They all get `shared` too, such as a mask.
  template <class Input, class... Shared>
  auto operator()(const Input& x, const Shared&... shared) const {
    using Output = std::invoke_result_t<const Layer&, const Input&, const Shared&...>;
    if (layers_.empty()) return Output(x);
    Output y = layers_.front()(x, shared...);
    for (std::size_t i = 1; i < layers_.size(); ++i) y = layers_[i](std::as_const(y), shared...);
    return y;
  }

 private:
  std::size_t checked(Index position) const {
    if (position < 0 || position >= size()) {
      detail::fail<ValueError>("ModuleList: there is no layer ", position, " among ", size());
    }
    return static_cast<std::size_t>(position);
  }

  std::vector<Layer> layers_;
  detail::PartMark mark_;  ///< the layers' own lie outside the module that holds the list
};

}  // namespace sampan::nn
