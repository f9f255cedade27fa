// The bodies of engine/graph.hpp.
#pragma once

#include <sampan/engine/graph.hpp>

namespace sampan::detail {

SAMPAN_BODY std::vector<Attribute> Record::attributes() const {
  AttributeList list;
  type->list_attributes(operation, list);
  return std::move(list.attributes);
}

SAMPAN_BODY void refuse_graph(const char* operation) {
  fail<AutogradError>("grad: create_graph cannot go through ", operation,
                      "; it covers linear layers, element-wise operations, reshapes and reductions");
}

SAMPAN_BODY Kept::Kept(const Array& source) : array(source) {
  if (!source.defined()) return;
  version = source.storage().version();
  if (source.storage().is_exposed()) digest = digest_with_elements(0, source);
}

// Letting each node destroy its inputs would recurse as deep as the graph is.
SAMPAN_BODY Node::~Node() {
  ShortList<std::shared_ptr<Node>> doomed = std::move(inputs);
  while (!doomed.empty()) {
    const std::shared_ptr<Node> node = std::move(doomed.back());
    doomed.pop_back();
    if (node.use_count() != 1) continue;
    for (std::shared_ptr<Node>& input : node->inputs) {
      if (input != nullptr) doomed.push_back(std::move(input));
    }
    node->inputs.clear();
  }
}

SAMPAN_BODY void Node::release() {
  kept.clear();
  drop_rule();
  released = true;
}

SAMPAN_BODY Leaf::Leaf(Array array, Accumulate add) : Node("leaf", add), value(std::move(array)) {
  dims = value.dims();
  dtype = value.dtype();
  is_leaf = true;
}

SAMPAN_BODY void Leaf::clear_gradient() {
  gradient.reset();
  row_gradients.clear();
  doubtful_losses.clear();
  loss_weight.reset();
  unscaled = false;
}

SAMPAN_BODY void Leaf::note_loss(const Array& loss) {
  if (loss.memory().is_host()) {
    if (loss.dtype() == DType::f32 && is_finite(*loss.data<float>())) return;
    if (loss.dtype() == DType::f64 && is_finite(*loss.data<double>())) return;
  }
  doubtful_losses.push_back(loss);
}

SAMPAN_BODY void Leaf::settle_gradient(bool dense) {
  if (!row_gradients.empty()) settle_rows(*this, dense);
}

SAMPAN_BODY BackwardStep::BackwardStep(PassSlot& own, PassSlot* all, const std::size_t* edges)
    : node_(own.node), gradient_(std::move(own.gradient)), slots_(all), inputs_(edges + own.first_edge) {}

SAMPAN_BODY Array BackwardStep::room_over_gradient() const {
  return gradient_.is_exclusive() ? gradient_ : Array(gradient_.memory().home(), gradient_.dtype(), gradient_.dims());
}

SAMPAN_BODY void BackwardStep::give(std::size_t input, Array gradient) const {
  PassSlot& target = slot(input);
  if (target.takes_any_strides && !target.gradient.defined()) {
    target.gradient = std::move(gradient);
    return;
  }
  target.node->accumulate(target.gradient, std::move(gradient));
}

SAMPAN_BODY void BackwardStep::give_rows(std::size_t input, RowGradient rows, void (*settle_rows)(Leaf&, bool)) const {
  slot(input).settle_rows = settle_rows;
  slot(input).row_gradients.push_back(std::move(rows));
}

SAMPAN_BODY Node::Node(const char* operation, Accumulate add) : name(operation), accumulate(add) {}

}  // namespace sampan::detail
