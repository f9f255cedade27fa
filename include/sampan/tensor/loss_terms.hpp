// What a sum of losses remembers of its terms, each of which is a mean over something of its own.
#pragma once

#include <functional>
#include <memory>
#include <sampan/engine/graph.hpp>
#include <span>
#include <vector>

namespace sampan::detail {

/// A loss that was added to another. Counting the whole sum by `base` has counted this part by the wrong weight.
struct LossTerm {
  Value value;
  double factor;  ///< what the sum has multiplied it by
  Array weight;   ///< its own: a float or double scalar
  Array base;     ///< that of the loss that it was added to
};

/// The terms of a loss after its first. A single mean has none, and then this costs nothing.
class LossTerms {
 public:
  /// For a function of losses that is no sum, such as their product.
  static LossTerms nonlinear();

  bool is_single() const { return last_ == nullptr && is_linear_; }
  bool is_linear() const { return is_linear_; }

  LossTerms scaled(double factor) const;
  /// With `term` added, whose own terms are `inner`.
  LossTerms plus(LossTerm term, const LossTerms& inner) const;
  /// For the product or the quotient of the sum and a tensor.
  LossTerms mapped(const std::function<Value(const Value&)>& function) const;

  /// In an order that depends only on how the sum was written.
  std::vector<LossTerm> list() const;

  /// The scalar `first` for a single mean. Otherwise a vector of it and the terms' weights, so a vector of one if the
  /// loss is no sum. It does not wait for a GPU.
  Array weights(const Array& first) const;

 private:
  /// A Node, though in no graph, so that a long chain is destroyed without recursion. Its inputs are the links of the
  /// earlier terms and of the inner ones.
  struct Link final : Node {
    Link() : Node("loss term", nullptr) {}

    LossTerm term{};
    double earlier_factor = 1;
    double inner_factor = 1;
  };

  std::shared_ptr<Node> last_;
  double factor_ = 1;
  bool is_linear_ = true;
};

/// The numbers in what LossTerms::weights gives, or {1} if that is absent. It waits for a GPU, and refuses a loss that
/// is no sum.
std::vector<double> weights_on_host(const char* user, const Array& weights);
Array weights_as_array(std::span<const double> weights);

/// The scalar by which the loss as a whole counts.
Array first_weight(const Array& weights);

/// One number for the ratios between the terms' weights, and zero for a single mean. Parts of a batch can be added up
/// by their first weights only if they have the same. Throws if that would be wrong whatever the other parts are.
double proportions_of(const char* user, std::span<const double> weights);

void require_same_proportions(const char* user, double a, double b);
[[noreturn]] void refuse_loss_terms(const char* user, const char* reason);
[[noreturn]] void refuse_nonlinear_loss(const char* user);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/loss_terms.ipp>
#endif
