// An operation is a record, and `apply` is the one way to run it. A record is a struct in `detail::op` with:
//
//   name                         for errors, the profiler and the NaN check
//   Result                       a ResultType
//   SAMPAN_ATTRIBUTES(...)       its settings, which are plain members; tensors are inputs
//   forward(ForwardStep&)        checks the inputs, returns the result, and names the arrays that backward reads
//   backward(BackwardStep&)      gives the inputs their gradients; left out if they have none
//   takes_any_strides            optional; backward then gets the gradient as it was given, and not a contiguous copy
//   backward_graph(GraphStep&)   the same with recorded operations; without it, `create_graph` refuses the operation
#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <new>
#include <optional>
#include <sampan/engine/array_math.hpp>
#include <sampan/engine/attributes.hpp>
#include <sampan/engine/grad_mode.hpp>
#include <sampan/engine/graph.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/term.hpp>
#include <sampan/engine/watcher.hpp>
#include <span>
#include <utility>
#include <vector>

/// Marks an instance of a record as one that sampan::compiled holds. It stands in the namespace sampan::detail.
#define SAMPAN_OPERATION(...) SAMPAN_PREBUILT(Value apply(__VA_ARGS__, ValueList, Array*))

namespace sampan::detail {

/// A braced list, or a run-time sequence, of values that live at least as long as the call that takes it.
class ValueList : public std::span<const Value* const> {
 public:
  ValueList(std::initializer_list<const Value*> values) : span(values.begin(), values.size()) {}
  ValueList(const std::vector<const Value*>& values) : span(values) {}
};

/// Runs the forward rule, tells the observers, and puts the record on the tape if an input needs a gradient.
/// Some operations have a second result, without a gradient, which goes to `by_product`.
template <class Op>
Value apply(Op operation, ValueList inputs, Array* by_product = nullptr);

/// The element type and the device of a record's result.
template <Element T, AnyDevice Device>
struct ResultType {
  using ElementType = T;
  using DeviceType = Device;
};

/// A Node::Accumulate.
template <Floating T, AnyDevice Device>
void accumulate_gradient(Array& total, Array more) {
  const Device device = Device::owning(more.memory());
  if (!total.defined()) {
    total = more.is_contiguous() ? std::move(more) : contiguous<T>(device, more);
    return;
  }
  // One gradient is often handed to several inputs, so only an array that nobody else sees is written in place.
  const Array sum = total.is_exclusive() ? total : allocate<T>(device, total.dims());
  Mapper<Compute<T>, T, T, T>::into(device, sum, functor::Add{}, total, more);
  total = sum;
}
SAMPAN_PREBUILT(void accumulate_gradient<float, Cpu>(Array&, Array));

/// The step's gradient, taken back through an element-wise function of which `kept` was kept.
template <Floating T, AnyDevice Device, class Function>
Array through_function(const BackwardStep& step, const Function& function, const Array& kept) {
  Array dx = step.room_over_gradient();
  Mapper<Compute<T>, T, T, T>::into(step.device<Device>(), dx, functor::Backward<Function>{function}, kept,
                                    step.gradient());
  return dx;
}

/// Whether an operation on these has to be put on the tape.
bool needs_gradient(ValueList inputs);

/// Tells a recomputed call, if one is under way, what an operation reads.
void report_reads(const char* operation, ValueList inputs, std::initializer_list<const Array*> others);

/// Makes `node` the origin of `result`.
void connect(std::shared_ptr<Node> node, Value& result, ValueList inputs);

/// `array`, if `needed`; for a list of kept arrays.
inline const Array* keep_if(bool needed, const Array& array) { return needed ? &array : nullptr; }

/// What a forward rule is given.
class ForwardStep {
 public:
  /// `apply`, without the record's type.
  static Value run(const Record& record, ValueList inputs, Array* by_product);

  ValueList inputs() const { return inputs_; }
  /// An optional one may be absent.
  const Array& input(std::size_t position) const { return inputs_[position]->array; }
  /// Whether backward may come to want this input's gradient.
  bool wants(std::size_t position) const { return inputs_[position]->requires_grad(); }

  /// The device that holds the first input, which must also hold the others.
  template <AnyDevice Device>
  Device device() const {
    if constexpr (!std::same_as<Device, Cpu>) {
      for (const Value* other : inputs_) check_same_device(name_, input(0), other->array);
    }
    return Device::owning(input(0).memory());
  }

  /// Lists every array that the backward rule reads, so that changes to them are noticed. Call it at most once.
  void keep(std::initializer_list<const Array*> arrays);

  void give_by_product(const Array& array) const;

 private:
  ForwardStep(const char* name, ValueList inputs, Array* by_product, bool is_taped);

  const char* name_;
  ValueList inputs_;
  Array* by_product_;
  bool is_taped_;
  ShortList<Kept> kept_;
};

/// A record on the tape.
template <class Op>
class RecordNode final : public Node {
  using Result = typename Op::Result;

 public:
  explicit RecordNode(Op&& operation)
      : Node(operation.name, accumulate_gradient<typename Result::ElementType, typename Result::DeviceType>),
        operation_(std::move(operation)) {
    takes_any_strides = requires { requires Op::takes_any_strides; };
  }

  static void* operator new(std::size_t bytes) { return take_small_block(bytes); }
  static void* operator new(std::size_t bytes, std::align_val_t alignment) { return ::operator new(bytes, alignment); }
  static void operator delete(void* block, std::align_val_t alignment) { ::operator delete(block, alignment); }
  static void operator delete(void* block) { drop_small_block(block, sizeof(RecordNode)); }

  void backward(BackwardStep& step) override { operation_->backward(step); }
  // Cold, so that the many programs that never run it spend little on optimising it.
  __attribute__((cold)) void backward_graph(GraphStep& step) const override {
    if constexpr (requires { operation_->backward_graph(step); }) {
      operation_->backward_graph(step);
    } else {
      refuse_graph(name);
    }
  }
  void drop_rule() override { operation_.reset(); }

 private:
  std::optional<Op> operation_;
};

template <class Op>
concept Differentiable = Floating<typename Op::Result::ElementType> &&
                         requires(Op& operation, BackwardStep& step) { operation.backward(step); };

template <class Op>
constexpr RecordType record_type_of() {
  RecordType type{
      [](void* operation, ForwardStep& step) -> Array { return static_cast<Op*>(operation)->forward(step); },
      [](const void* operation, AttributeSink& sink) { list_attributes_of(*static_cast<const Op*>(operation), sink); },
      nullptr};
  if constexpr (Differentiable<Op>) {
    type.make_node = [](void* operation) -> Node* {
      return new RecordNode<Op>(std::move(*static_cast<Op*>(operation)));
    };
  }
  return type;
}

template <class Op>
Value apply(Op operation, ValueList inputs, Array* by_product) {
  static constexpr RecordType type = record_type_of<Op>();
  // Named, because nvcc miscompiles a bare list here.
  const Record record{operation.name, &operation, &type};
  return ForwardStep::run(record, inputs, by_product);
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/record.ipp>
#endif
