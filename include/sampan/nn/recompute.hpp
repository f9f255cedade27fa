// A module that keeps none of its activations.
#pragma once

#include <concepts>
#include <memory>
#include <sampan/tensor/recompute.hpp>
#include <utility>

namespace sampan::nn {

/// Calls `M` through `recompute`. It adds nothing to the names of the parameters, so files serve with and without it.
/// `*wrapper` and `wrapper->` reach the module. Copying is deep, as for any module.
template <Module M>
class Recompute {
 public:
  Recompute()
    requires std::default_initializable<M>
      : module_(std::make_shared<M>()) {}
  explicit Recompute(M module) : module_(std::make_shared<M>(std::move(module))) {}
  /// Makes the module from these, as a ModuleList needs.
  template <class First, class... Rest>
    requires(!detail::OneOf<First, M, Recompute> && std::constructible_from<M, const First&, const Rest&...>)
  explicit Recompute(const First& first, const Rest&... rest) : module_(std::make_shared<M>(first, rest...)) {}

  Recompute(const Recompute& other)
    requires std::copy_constructible<M>
      : module_(other ? std::make_shared<M>(*other) : nullptr) {}
  Recompute(Recompute&&) noexcept = default;
  ~Recompute() = default;

  Recompute& operator=(const Recompute& other)
    requires std::copyable<M>
  {
    if (this == &other) return *this;
    if (*this && other) {
      *module_ = *other;  // in place, so that optimizers keep their parameters
    } else {
      *this = Recompute(other);
    }
    return *this;
  }
  Recompute& operator=(Recompute&&) noexcept = default;

  template <AnyTensor... Inputs>
  auto operator()(const Inputs&... inputs) const {
    const std::shared_ptr<const M> module = checked();
    return recompute([module](const detail::HandleOf<Inputs>&... given) { return (*module)(given...); }, inputs...);
  }

  // With these, it is walked as a pointer to the module is.
  M& operator*() { return *checked(); }
  const M& operator*() const { return *checked(); }
  M* operator->() { return checked().get(); }
  const M* operator->() const { return checked().get(); }
  /// False once it has been moved from.
  explicit operator bool() const { return module_ != nullptr; }

 private:
  const std::shared_ptr<M>& checked() const {
    if (module_ == nullptr) detail::fail<ValueError>("Recompute: this module holds nothing: it was moved from");
    return module_;
  }

  std::shared_ptr<M> module_;  ///< shared with graphs, so that the wrapper can be moved or destroyed before backward
  detail::PartMark mark_;      ///< the module's own lie outside the one that holds this
};

}  // namespace sampan::nn
